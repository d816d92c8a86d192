// The threads of one CPU stream, each with its scratch memory.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

#include "src/cpu/threads/scratch.h"

namespace nmt::cpu {

// Thread 0 is whichever calls `run`. Idle threads spin, and then sleep.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool() { stop(); }

  [[nodiscard]] int size() const { return static_cast<int>(arenas_.size()); }
  Arena& arena(int thread = 0) { return arenas_[thread]; }

  // Calls body(task, thread) for each task, and throws what any threw. A thread starts on its own
  // stretch of the tasks, so that data stays in its cache from loop to loop, and then claims what
  // is left of the others'. So one that is asleep, or has lost its core, is not waited for.
  template <class Body>
  void run(int64_t tasks, const Body& body) {
    run(tasks, &body, [](const void* it, int64_t task, int thread) {
      (*static_cast<const Body*>(it))(task, thread);
    });
  }

 private:
  using Call = void (*)(const void* body, int64_t task, int thread);

  struct alignas(64) Stretch {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void run(int64_t tasks, const void* body, Call call);
  void claim_tasks(int thread);
  void serve(int thread, bool yields);
  void stop();

  std::vector<Arena> arenas_;
  std::vector<Stretch> stretches_;
  std::vector<std::jthread> helpers_;
  std::atomic<bool> failed_ = false, stopping_ = false;
  std::exception_ptr failure_;
  std::atomic<std::chrono::steady_clock::time_point> alone_until_{};
  // Thread 0 writes the first of these cache lines, and the helpers the second.
  alignas(64) std::atomic<uint32_t> epoch_ = 0;  // odd while a loop takes helpers
  const void* body_ = nullptr;
  Call call_ = nullptr;
  alignas(64) std::atomic<uint32_t> helping_ = 0;
};

// While this lives, the thread takes denormal numbers for zero, since they can cost a hundred times
// more, and oneDNN starts no threads of its own from it.
class KernelMode {
 public:
  KernelMode();
  ~KernelMode();
  KernelMode(const KernelMode&) = delete;

 private:
  unsigned control_ = 0;  // of the vector unit, before
};

}  // namespace nmt::cpu
