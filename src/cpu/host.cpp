#include "src/cpu/host.h"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "src/base/resources.h"

namespace nmt::cpu {
namespace {

using Path = std::filesystem::path;

constexpr int kMasks = 8;  // The kernel refuses a mask that is too short for the machine.
constexpr size_t kMaskBytes = kMasks * sizeof(cpu_set_t);

// Of the first processor; empty if there is no such line.
std::string processor_info(const Path& root, std::string_view name) {
  std::ifstream info(root / "proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with(name) && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "";
}

// Hyperthreads of one core count once: they share the units that matrix products saturate.
std::set<int> cores_of(const Cpus& cpus, const Path& root) {
  std::set<int> cores;
  for (const int cpu : cpus) {
    int first_sibling = cpu;
    std::ifstream(root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu)) /
                  "topology/thread_siblings_list") >>
        first_sibling;
    cores.insert(first_sibling);
  }
  return cores;
}

// A launcher may have bound each process to cores of its own, or several to the same ones.
double share_of_cores(const Cpus& own, const std::vector<Cpus>& others, const Path& root) {
  std::multiset<int> taken;
  for (const Cpus& cpus : others) taken.merge(cores_of(cpus, root));
  double share = 1e-6;  // against rounding down
  for (const int core : cores_of(own, root))
    share += 1 / static_cast<double>(1 + taken.count(core));
  return share;
}

}  // namespace

Cpus allowed_cpus() {
  std::vector<cpu_set_t> mask(kMasks);
  sched_getaffinity(0, kMaskBytes, mask.data());
  for (int place = 0; place < omp_get_num_places(); ++place) {
    Cpus cpus(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data());
    for (const int cpu : cpus) CPU_SET_S(cpu, kMaskBytes, mask.data());
  }
  Cpus cpus;
  for (int cpu = 0; cpu < kMasks * CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET_S(cpu, kMaskBytes, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

void unpin_thread() {
  std::vector<cpu_set_t> mask(kMasks);
  for (const int cpu : allowed_cpus()) CPU_SET_S(cpu, kMaskBytes, mask.data());
  sched_setaffinity(0, kMaskBytes, mask.data());
}

Host survey(const Cpus& own, const std::vector<Cpus>& others, const Path& root) {
  const Resources allowed = resources(root);
  const int processes = static_cast<int>(others.size()) + 1;
  const double cores =
      std::min(share_of_cores(own, others, root), std::ceil(allowed.cpu_quota) / processes);
  Host host{.model = processor_info(root, "model name"),
            .cores = std::max(static_cast<int>(cores), 1),
            .memory = allowed.memory / processes,
            .free_memory = allowed.free_memory / processes};
  if (host.model.empty()) host.model = "CPU";
  for (const char* name : {"cpu family", "model\t", "flags", "CPU part", "Features"})
    host.features += processor_info(root, name) + ' ';
  return host;
}

}  // namespace nmt::cpu
