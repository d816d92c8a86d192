// A model without its run: one checkpoint, or the mean of several.
#pragma once

#include "nmt/config/option_table.h"

namespace nmt {

struct ExportConfig {
  Option<std::vector<Path>> models;
  Option<int> last;
  Option<Path> output_dir;
  Option<std::string> precision = Default{"fp32"};
};

OptionTable options_of(ExportConfig& config);

void export_model(const ExportConfig& config);

}  // namespace nmt
