// Opening an OpenMP region takes about 2 us, as long as many of the loops that decode one sentence.
// A crew keeps one region open for a whole program, and hands it each loop through a counter.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace nmt::cpu {

class Crew {
 public:
  // Calls `work` on this thread, with a crew of up to `threads` that includes it. oneDNN gets no
  // further threads meanwhile.
  static void stand_by(int threads, const std::function<void()>& work);
  // The one that this thread leads, or null.
  static inline thread_local Crew* current = nullptr;

  // Calls job(member, members) on every member, and waits for them. It must not throw.
  template <class Job>
  void run(const Job& job) {
    run(&job, [](const void* it, int member, int members) {
      (*static_cast<const Job*>(it))(member, members);
    });
  }

 private:
  using Call = void (*)(const void* job, int member, int members);

  void run(const void* job, Call call);
  void post(const void* job, Call call);
  void serve(int member, int members);

  // The leader writes the first cache line, and the others the second.
  alignas(64) std::atomic<uint32_t> posted_ = 0;  // jobs
  const void* job_ = nullptr;                     // null dismisses the crew
  Call call_ = nullptr;
  int members_ = 1;
  alignas(64) std::atomic<uint32_t> finished_ = 0;  // jobs, summed over the others
};

}  // namespace nmt::cpu
