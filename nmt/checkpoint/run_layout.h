// The names in a run folder, for its reader and its writer.
#pragma once

#include "nmt/checkpoint/run_folder.h"

namespace nmt {

constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kLastLink = "last";
constexpr const char* kBestLink = "best";

// The steps that have a folder, whole or not; the oldest first.
std::vector<int64_t> listed_steps(const Path& run);
// Those whose folder is whole; the newest first.
std::vector<int64_t> saved_steps(const Path& run);

}  // namespace nmt
