#include "src/cpu/cpu.h"

#include <dnnl.h>
#include <malloc.h>
#include <sys/mman.h>

#include <chrono>
#include <cstdlib>
#include <mutex>

#include "src/base/range.h"
#include "src/base/units.h"
#include "src/cpu/kernels/kernels.h"
#include "src/device/backend.h"
#include "src/device/pool.h"

namespace nmt::cpu {
namespace {

struct CpuEvent final : Event {
  double seconds_since(const Event& earlier) const override {
    return std::chrono::duration<double>(time - static_cast<const CpuEvent&>(earlier).time).count();
  }
  void synchronize() const override {}

  std::chrono::steady_clock::time_point time;
};

// The stream's thread does the work itself, so whatever has been issued has also ended.
class CpuStream final : public Stream {
 public:
  explicit CpuStream(int threads) : pool_(threads) {}

  void run(const Operation& operation) override {
    if (const auto* collective = std::get_if<Collective>(&operation)) {
      return collective->communicator->run(*collective, *this);
    }
    dispatch(operation, pool_);
  }

  void record(Event& event) override {
    static_cast<CpuEvent&>(event).time = std::chrono::steady_clock::now();
  }
  void wait(const Event& event) override { event.synchronize(); }
  void synchronize() override {}

 private:
  ThreadPool pool_;
};

// For speed, oneDNN keeps a thousand kernels, and the heap many of oneDNN's freed buffers. This
// ends both, for the whole process.
void keep_no_spare_memory() {
  dnnl_set_primitive_cache_capacity(128);
  mallopt(M_MMAP_THRESHOLD, 128 * kKiB);
  mallopt(M_TRIM_THRESHOLD, 128 * kKiB);
  malloc_trim(0);
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const DeviceSpec& spec)
      : threads_(spec.threads),
        ample_bytes_(spec.memory_available - (spec.threads + 2) * 64 * kMiB) {}

  std::byte* allocate(int64_t bytes) override {
    held_bytes_ += bytes;
    if (held_bytes_ > ample_bytes_) {
      static std::once_flag once;
      std::call_once(once, keep_no_spare_memory);
    }
    if (bytes < kHugePage) return static_cast<std::byte*>(std::aligned_alloc(kAlignment, bytes));
    // Mapped directly, so that it returns to the system when it is released.
    void* address =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) return nullptr;
    madvise(address, bytes, MADV_HUGEPAGE);
    return static_cast<std::byte*>(address);
  }

  void release(std::byte* address, int64_t bytes) noexcept override {
    held_bytes_ -= bytes;
    if (bytes < kHugePage) return std::free(address);
    munmap(address, bytes);
  }

  std::unique_ptr<Stream> make_stream(Lane lane) override {
    return std::make_unique<CpuStream>(lane == Lane::kCompute ? threads_ : 1);
  }

  std::unique_ptr<Event> make_event(bool) override { return std::make_unique<CpuEvent>(); }

 private:
  static constexpr int64_t kHugePage = 2 * kMiB;

  int threads_;
  int64_t ample_bytes_;  // Up to this, the pool leaves the process room for spare memory.
  int64_t held_bytes_ = 0;
};

}  // namespace

int64_t memory_for_pools(int64_t free_memory, int64_t devices, int64_t threads) {
  constexpr int64_t kProcessBytes = 32 * kMiB;  // code, recorded steps and the buffers of files
  const int64_t page_tables = free_memory / 256;
  const int64_t stacks = threads * 512 * kKiB;
  // These are packed copies of factors that lie in the pools, so small pools need less.
  const int64_t scratch = std::min(devices * 16 * kMiB + threads * 12 * kMiB, free_memory / 4);
  return std::max<int64_t>(free_memory - kProcessBytes - page_tables - stacks - scratch, 0);
}

std::unique_ptr<Backend> open(const DeviceSpec& spec) { return std::make_unique<CpuBackend>(spec); }

}  // namespace nmt::cpu
