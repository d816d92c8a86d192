// Opening an OpenMP region takes about 2 us, as long as many of the loops that decode one sentence.
// This keeps one open for a whole program, and hands its threads each loop through a counter.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace nmt::cpu {

class ParallelRegion {
 public:
  // Calls `work` on this thread, as the leader of a region of up to `threads`. oneDNN gets no
  // further threads meanwhile.
  static void keep_open(int threads, const std::function<void()>& work);
  // The one that this thread leads, or null.
  static inline thread_local ParallelRegion* current = nullptr;

  // Calls job(thread, threads) on every thread, and waits for them. It must not throw.
  template <class Job>
  void run(const Job& job) {
    run(&job, [](const void* it, int thread, int threads) {
      (*static_cast<const Job*>(it))(thread, threads);
    });
  }

 private:
  using Call = void (*)(const void* job, int thread, int threads);

  void run(const void* job, Call call);
  void post(const void* job, Call call);
  void serve(int thread, int threads);

  // The leader writes the first cache line, and the others the second.
  alignas(64) std::atomic<uint32_t> posted_ = 0;  // jobs
  const void* job_ = nullptr;                     // null closes the region
  Call call_ = nullptr;
  int threads_ = 1;
  alignas(64) std::atomic<uint32_t> finished_ = 0;  // jobs, summed over the others
};

}  // namespace nmt::cpu
