#pragma once

#include "nmt/config/option_table.h"

namespace nmt {

// In sections, with their defaults. Call it before any is set.
std::string describe_options(const OptionTable& options);

}  // namespace nmt
