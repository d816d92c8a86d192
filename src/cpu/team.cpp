#include "src/cpu/team.h"

#include <omp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <fstream>
#include <string>
#include <utility>

#include "src/base/range.h"
#include "src/base/resources.h"

namespace nmt::cpu {
namespace {

constexpr std::chrono::milliseconds kInterval(250);  // The system counts in steps of 10 ms.

std::atomic<int> threads_in_process = 0;

}  // namespace

double busy_seconds(std::istream& stat, const std::vector<int>& cores, bool with_nice) {
  double ticks = 0;
  for (std::string name, rest; stat >> name && name.starts_with("cpu"); std::getline(stat, rest)) {
    double user = 0;
    double nice = 0;
    double system = 0;
    stat >> user >> nice >> system;
    if (name != "cpu" && std::ranges::binary_search(cores, std::stoi(name.substr(3))))
      ticks += user + system + (with_nice ? nice : 0);
  }
  return ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

int threads_to_wake(int shares, double free_cores) {
  // A busy program that competes with a thread of ours still gets half a core.
  const int cores = std::clamp(static_cast<int>(free_cores + 0.4), 1, shares);
  return static_cast<int>(divide_up(shares, divide_up(shares, cores)));
}

Cpus watched_cpus(Cpus allowed, const std::filesystem::path& root) {
  if (std::ceil(resources(root).cpu_quota) < static_cast<double>(allowed.size())) allowed.clear();
  return allowed;
}

Team::Team(int threads) : threads_(threads) {
  threads_in_process += threads_;
  // A bound thread's cores are not the team's.
  if (omp_get_proc_bind() == omp_proc_bind_false) cores_ = watched_cpus(allowed_cpus());
  last_ = read();
}

Team::~Team() { threads_in_process -= threads_; }

Team::Reading Team::read() const {
  std::ifstream stat("/proc/stat");
  const double ours = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  return {std::chrono::steady_clock::now(),
          busy_seconds(stat, cores_, getpriority(PRIO_PROCESS, 0) > 0) - ours};
}

void Team::adapt() {
  if (threads_ == 1 || cores_.empty() || std::chrono::steady_clock::now() - last_.time < kInterval)
    return;
  const Reading before = std::exchange(last_, read());
  const double seconds = std::chrono::duration<double>(last_.time - before.time).count();
  const double others = std::max(0.0, last_.others_seconds - before.others_seconds) / seconds;
  const double free_cores = static_cast<double>(cores_.size()) - others;
  // Teams that have more threads than there are cores take turns, as an ensemble's do.
  const int at_once = std::min<int>(threads_in_process, std::ssize(cores_));
  awake_threads = threads_to_wake(threads_, free_cores * std::min(threads_, at_once) / at_once);
}

}  // namespace nmt::cpu
