// A CPU device's threads spin while they wait for each other, so one that has to share a core holds
// up all the others. When other programs want cores, fewer threads do the same shares of the work.
#pragma once

#include <chrono>
#include <climits>
#include <istream>
#include <vector>

#include "src/cpu/host.h"

namespace nmt::cpu {

// The most threads that the calling thread's parallel loops may wake.
inline thread_local int awake_threads = INT_MAX;

// The seconds for which these cores have worked, from the text of /proc/stat. Work at a low
// priority yields to ours, so it counts only `with_nice`.
double busy_seconds(std::istream& stat, const std::vector<int>& cores, bool with_nice);

// The fewest threads that do `shares` as soon as `free_cores` can.
int threads_to_wake(int shares, double free_cores);

// The CPUs whose load a team follows. None under a quota: the other work is then the host's, which
// would take whatever was given up.
Cpus watched_cpus(Cpus allowed, const std::filesystem::path& root = "/");

// The threads of one stream.
class Team {
 public:
  explicit Team(int threads);
  Team(const Team&) = delete;
  ~Team();

  // Sets `awake_threads` by what other programs have used lately. It is cheap to call often.
  void adapt();

 private:
  struct Reading {
    std::chrono::steady_clock::time_point time;
    double others_seconds = 0;
  };

  [[nodiscard]] Reading read() const;

  int threads_;
  Cpus cores_;
  Reading last_;
};

}  // namespace nmt::cpu
