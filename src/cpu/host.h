// What this process may use of the machine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace nmt::cpu {

// As the system numbers them, in order. Each hyperthread is one.
using Cpus = std::vector<int>;

// Under OMP_PROC_BIND, loading OpenMP pins the process to the first of its places. These are the
// calling thread's affinity mask, and all those places.
Cpus allowed_cpus();
// Lets the calling thread, and those that it starts, use them all.
void unpin_thread();

struct Host {
  std::string model;
  std::string features;  // its generation and instruction sets, which a model's name may hide
  int cores = 1;         // after the affinity mask and the container's quota
  int64_t memory = 0;    // bytes, after the container's limit
  int64_t free_memory = 0;
};

// The share of the process that may use `own`, beside one that may use each of `others`. /proc and
// /sys lie under `root`.
Host survey(const Cpus& own = allowed_cpus(), const std::vector<Cpus>& others = {},
            const std::filesystem::path& root = "/");

}  // namespace nmt::cpu
