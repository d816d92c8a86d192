// What the machine allows this process, and the control groups of its container or batch job.
#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>

namespace nmt {

struct Resources {
  int64_t memory = 0;  // bytes: the machine's, or the least limit
  // Less what the system cannot take back: from this process or, under a limit, from its group.
  int64_t free_memory = 0;
  double cpu_quota = INFINITY;  // in CPUs
};

// Reads the process's groups and all their ancestors, in both versions of cgroups. /proc and /sys
// lie under `root`.
Resources resources(const std::filesystem::path& root = "/");

}  // namespace nmt
