#include "src/cpu/threads/thread_pool.h"

#include <omp.h>
#include <sys/resource.h>

#include <chrono>
#include <cmath>
#include <utility>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "src/base/durations.h"
#include "src/base/resources.h"

namespace nmt::cpu {
namespace {

using namespace std::chrono_literals;

// Waking a thread takes as long as many of the loops that decode one sentence, so a helper spins
// through the gaps between them. Thread 0 soon sleeps, which frees a core for a helper that lost
// its own in the middle of a task.
constexpr auto kHelperSpin = 1000us;
constexpr auto kLeaderSpin = 200us;
constexpr auto kStarved = 20ms;  // without a core in one loop; far more than a time slice

Clock::duration time_on_core() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

void await(const std::atomic<uint32_t>& counter, std::chrono::microseconds spin, const auto& done) {
  uint32_t seen = counter;
  if (done(seen)) return;
  for (const auto start = Clock::now(); !done(seen); seen = counter) {
    if (Clock::now() - start > spin) counter.wait(seen);
#ifdef __x86_64__
    _mm_pause();
#endif
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) : arenas_(threads), stretches_(threads) {
  // Under a quota the other work is the host's, which would take it all.
  const bool yields = threads > 1 && std::isinf(resources().cpu_quota);
  try {
    for (int thread = 1; thread < threads; ++thread)
      helpers_.emplace_back(&ThreadPool::serve, this, thread, yields);
  } catch (...) {
    stop();
    throw;
  }
}

void ThreadPool::stop() {
  stopping_ = true;
  ++epoch_;
  epoch_.notify_all();
  helpers_.clear();
}

void ThreadPool::run(int64_t tasks, const void* body, Call call) {
  if (tasks == 1 || size() == 1 || Clock::now() < alone_until_.load()) {
    for (int64_t task = 0; task < tasks; ++task) call(body, task, 0);
    return;
  }
  body_ = body;
  call_ = call;
  for (int thread = 0; thread < size(); ++thread) {
    const Range own = Range{0, tasks}.part(thread, size());
    stretches_[thread].next.store(own.begin, std::memory_order_relaxed);
    stretches_[thread].end = own.end;
  }
  ++epoch_;
  epoch_.notify_all();
  claim_tasks(0);
  ++epoch_;
  await(helping_, kLeaderSpin, [](uint32_t count) { return count == 0; });
  if (!failed_) return;
  failed_ = false;
  std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::claim_tasks(int thread) try {
  for (int turn = 0; turn < size(); ++turn) {
    auto& [next, end] = stretches_[(thread + turn) % size()];
    // Looking first leaves the cache line with its owner.
    for (int64_t task = 0; next < end && (task = next++) < end;) call_(body_, task, thread);
  }
} catch (...) {
  if (!failed_.exchange(true)) failure_ = std::current_exception();
}

// A helper counts itself in before it looks at the epoch, and thread 0 closes the epoch before it
// looks at the count. So a helper that comes late never sees a loop that is gone.
//
// One that shared a core with a busy program would hold up every loop. At the lowest priority it
// leaves that core alone. But if every core is busy it starves with a task in hand, so then the
// pool does without helpers for twenty times the time lost. An idle virtual machine also loses a
// core now and then, so a loss counts only if the helper has run for less than that since its last.
void ThreadPool::serve(int thread, bool yields) {
  constexpr int kLowestPriority = 19;
  if (yields) setpriority(PRIO_PROCESS, 0, kLowestPriority);  // On Linux, of this thread.
  const KernelMode mode;
  Clock::time_point sampled;  // Reading the time on the core is slow, so it is done seldom.
  Clock::duration on_core{}, on_core_at_loss{};
  for (uint32_t latest = 0;;) {
    await(epoch_, kHelperSpin, [&](uint32_t epoch) { return epoch % 2 == 1 && epoch != latest; });
    const Clock::time_point start = Clock::now();
    if (start - sampled > kStarved / 4)
      std::tie(sampled, on_core) = std::pair(start, time_on_core());
    ++helping_;
    latest = epoch_;
    if (stopping_) return;
    if (latest % 2 == 1) claim_tasks(thread);
    if (const Clock::time_point end = Clock::now(); yields && end - start > kStarved) {
      const Clock::duration ran = time_on_core();
      const auto lost = std::min<Clock::duration>(end - start - (ran - on_core), 500ms);
      if (lost > kStarved && lost > ran - std::exchange(on_core_at_loss, ran))
        alone_until_ = end + 20 * lost;
    }
    if (--helping_ == 0) helping_.notify_one();
  }
}

#ifdef __x86_64__
KernelMode::KernelMode() : control_(_mm_getcsr()) {
  _mm_setcsr(control_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
  omp_set_num_threads(1);
}
KernelMode::~KernelMode() { _mm_setcsr(control_); }
#else
KernelMode::KernelMode() { omp_set_num_threads(1); }
KernelMode::~KernelMode() = default;
#endif

}  // namespace nmt::cpu
