// Hardware that is described rather than present.
#pragma once

#include "src/backends/selection.h"

namespace nmt {

constexpr int kGpusPerHost = 8;  // Up to so many of a preset have direct links.
// Kept free until real cards have confirmed the allowances for the context and the libraries.
constexpr int64_t kDescribedMarginBytes = 512 * kMiB;

// `description` is a preset such as 8xa100-80gb, several joined by +, or the path of a YAML file.
// The precision and the memory options apply as they would to real GPUs. Throws InputError.
std::vector<DeviceSpec> described_devices(const std::string& description,
                                          const DeviceOptions& options);

std::vector<std::string> preset_names();

// As in 2xt4, if that describes these very cards.
std::optional<std::string> as_presets(const std::vector<DeviceSpec>& devices);

// What predictions for these devices rest on, in words.
std::string basis_of_speeds(const std::vector<DeviceSpec>& devices, bool with_host = false);

}  // namespace nmt
