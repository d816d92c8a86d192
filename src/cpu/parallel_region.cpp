#include "src/cpu/parallel_region.h"

#include <omp.h>

#include <exception>
#include <thread>

namespace nmt::cpu {
namespace {

// Spins, then lets a thread that shares this core have it, and at last sleeps.
void await(const std::atomic<uint32_t>& counter, uint32_t wanted) {
  constexpr int kSpins = 256;
  constexpr int kYields = 1024;
  int tries = 0;
  for (uint32_t seen = 0; (seen = counter) != wanted; ++tries) {
    if (tries >= kSpins) tries < kSpins + kYields ? std::this_thread::yield() : counter.wait(seen);
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
}

}  // namespace

void ParallelRegion::keep_open(int threads, const std::function<void()>& work) {
  ParallelRegion region;
  const int shares = omp_get_max_threads();
  std::exception_ptr failure;  // One that left the parallel region would end the process.
#pragma omp parallel num_threads(threads)
  if (omp_get_thread_num() > 0) {
    region.serve(omp_get_thread_num(), omp_get_num_threads());
  } else {
    omp_set_num_threads(shares);  // A list in OMP_NUM_THREADS has another number for this level.
    region.threads_ = omp_get_num_threads();
    current = &region;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    current = nullptr;
    region.post(nullptr, nullptr);
  }
  if (failure) std::rethrow_exception(failure);
}

void ParallelRegion::run(const void* job, Call call) {
  post(job, call);
  call(job, 0, threads_);
  await(finished_, posted_ * (threads_ - 1));
}

void ParallelRegion::post(const void* job, Call call) {
  job_ = job;
  call_ = call;
  ++posted_;
  posted_.notify_all();
}

void ParallelRegion::serve(int thread, int threads) {
  for (uint32_t next = 1;; ++next) {
    await(posted_, next);
    if (job_ == nullptr) return;
    call_(job_, thread, threads);
    ++finished_;
    finished_.notify_one();
  }
}

}  // namespace nmt::cpu
