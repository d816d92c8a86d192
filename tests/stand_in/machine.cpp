#include "tests/stand_in/machine.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "src/base/random.h"
#include "src/base/range.h"

namespace nmt::stand_in {
namespace {

constexpr int64_t kGuard = 256;     // bytes on each side of a block, and its alignment
constexpr std::byte kPoison{0xff};  // NaN in every floating-point type

thread_local int thread_gpu = 0;

std::string place(int gpu) {
  return gpu == kPinned ? "pinned host memory" : fmt::format("GPU {}'s memory", gpu);
}

}  // namespace

Machine& machine() {
  static Machine instance;
  return instance;
}

Machine::~Machine() {
  reset({});
  for (const std::string& fault : faults) fmt::print(stderr, "stand-in GPU fault: {}\n", fault);
  if (!faults.empty()) std::_Exit(EXIT_FAILURE);
}

void Machine::reset(const Options& fresh) {
  for (const auto& [start, block] : std::exchange(blocks_, {})) {
    faults.push_back(fmt::format("leaked {} bytes of {}", block.bytes, place(block.gpu)));
  }
  for (const auto& [address, handle] : std::exchange(handles_, {})) {
    faults.push_back(fmt::format("leaked {}", handle.kind));
  }
  options = fresh;
  calls.clear();
  doomed_calls.clear();
  peers_enabled.clear();
  downloaded_bytes = 0;
  queues_.clear();
  draws_ = 0;
  thread_gpu = 0;
}

int Machine::call(const char* function, int failure, const std::function<int()>& body) {
  const std::lock_guard lock(mutex);
  if (++calls[function] == doomed_calls[function]) return failure;
  try {
    return body();
  } catch (const Fault& fault) {
    faults.push_back(fmt::format("{}: {}", function, fault.what()));
    if (Capture* capture = own_capture()) capture->invalidated = true;
    return failure;
  }
}

void Machine::without_lock(const std::function<void()>& wait, const std::vector<void*>& busy) {
  decltype(handles_) aside;
  for (void* handle : busy) aside.insert(handles_.extract(handle));
  mutex.unlock();
  const std::shared_ptr<void> resume(nullptr, [&](void*) {
    mutex.lock();
    handles_.merge(aside);
  });
  wait();
}

uint64_t Machine::random() { return derive_key(options.seed, draws_++); }

void Machine::open_context(int gpu) const {
  require(!options.not_chosen.contains(gpu), "a context on GPU {}, which was not chosen", gpu);
}

int Machine::current_gpu() {
  open_context(thread_gpu);
  return thread_gpu;
}

void Machine::set_current_gpu(int gpu) {
  open_context(gpu);
  thread_gpu = gpu;
}

void Machine::expect_current(int gpu, const char* what) {
  require(current_gpu() == gpu, "{} is GPU {}'s, but GPU {} is current", what, gpu, thread_gpu);
}

void Machine::expect_no_collective_under_way() const {
  require(grouping_thread == std::thread::id() || grouping_thread == std::this_thread::get_id(),
          "another thread is issuing a collective, so this could deadlock");
}

int64_t Machine::bytes_in_use(int gpu) const {
  int64_t total = 0;
  for (const auto& [start, block] : blocks_) total += block.gpu == gpu ? block.bytes : 0;
  return total;
}

void* Machine::allocate(int gpu, int64_t bytes) {
  expect_no_collective_under_way();
  require(!own_capture(), "a capturing thread may not allocate");
  if (gpu != kPinned && bytes > options.memory - bytes_in_use(gpu)) return nullptr;
  auto* raw = std::aligned_alloc(kGuard, round_up(bytes, kGuard) + 2 * kGuard);
  std::byte* start = static_cast<std::byte*>(raw) + kGuard;
  std::fill_n(start - kGuard, kGuard, kPoison);
  std::fill_n(start + bytes, kGuard, kPoison);
  blocks_[start] = {.gpu = gpu, .bytes = bytes, .poisoned = gpu == kPinned};
  return start;
}

void Machine::release(void* address, bool pinned) {
  expect_no_collective_under_way();
  require(!own_capture(), "a capturing thread may not free");
  auto* start = static_cast<std::byte*>(address);
  require(blocks_.contains(start) && (blocks_[start].gpu == kPinned) == pinned,
          "this was not allocated by the matching call");
  const Block block = blocks_[start];
  for (const auto& queue : std::vector(queues_)) {  // Freeing waits for the GPU.
    if (queue->gpu == current_gpu()) finish({queue, queue->done + std::ssize(queue->waiting)});
  }
  const bool intact =
      std::count(start - kGuard, start, kPoison) == kGuard &&
      std::count(start + block.bytes, start + block.bytes + kGuard, kPoison) == kGuard;
  blocks_.erase(start);
  std::free(start - kGuard);
  require(intact, "something wrote just outside this block");
}

const std::byte* Machine::block_at(const void* address) const {
  auto next = blocks_.upper_bound(static_cast<const std::byte*>(address));
  require(
      next != blocks_.begin() && address < std::prev(next)->first + std::prev(next)->second.bytes,
      "a pointer to freed or pageable host memory");
  return std::prev(next)->first;
}

int Machine::owner_of(const void* address) const { return blocks_.at(block_at(address)).gpu; }

void Machine::expect_valid(const Span& span) const {
  if (span.bytes == 0) return;
  const std::byte* start = block_at(span.start);
  const Block& block = blocks_.at(start);
  require(block.gpu == span.gpu, "a pointer to {} where one to {} belongs", place(block.gpu),
          place(span.gpu));
  require(static_cast<const std::byte*>(span.start) + span.bytes <= start + block.bytes,
          "{} bytes run past the end of their block", span.bytes);
}

bool Mark::reached() const { return queue->done >= count; }

std::shared_ptr<Queue> Machine::add_queue(int gpu) {
  // Graphs leave idle ones that nothing refers to.
  std::erase_if(queues_,
                [](const auto& queue) { return queue.use_count() == 1 && queue->waiting.empty(); });
  return queues_.emplace_back(std::make_shared<Queue>(Queue{.gpu = gpu}));
}

std::vector<Queue*> Machine::capturing_queues(const Capture& capture) const {
  std::vector<Queue*> found;
  for (const auto& queue : queues_) {
    if (queue->capture.get() == &capture) found.push_back(queue.get());
  }
  return found;
}

Capture* Machine::own_capture() const {
  for (const auto& queue : queues_) {
    if (queue->capture && queue->capture->thread == std::this_thread::get_id())
      return queue->capture.get();
  }
  return nullptr;
}

Mark Machine::end_of(cudaStream_t stream) const {
  const std::shared_ptr<Queue>& queue = get(stream).queue;
  require(!queue->capture, "the stream is being captured");
  return {queue, queue->done + std::ssize(queue->waiting)};
}

Mark Machine::enqueue(cudaStream_t stream, Work work) {
  Queue& queue = *get(stream).queue;
  if (!queue.capture) return enqueue(stream->queue, std::move(work));
  require(!queue.capture->invalidated, "the capture has been invalidated");
  require(work.after.empty(), "captured work may not wait for work outside its capture");
  for (const Span& span : work.spans) expect_valid(span);
  queue.capture->nodes.push_back({queue.gpu, std::move(work), queue.frontier});
  queue.frontier = {queue.capture->nodes.size() - 1};
  return {};
}

Mark Machine::enqueue(const std::shared_ptr<Queue>& queue, Work work) {
  for (const Span& span : work.spans) {
    expect_valid(span);
    if (options.skip_large_work && span.bytes > (1 << 20)) work.run = nullptr;
    if (options.skip_large_work || span.bytes == 0) continue;
    auto& [start, block] = *blocks_.find(block_at(span.start));
    if (!std::exchange(block.poisoned, true)) {
      std::fill_n(const_cast<std::byte*>(start), block.bytes, kPoison);
    }
  }
  queue->waiting.push_back(std::move(work));
  return {queue, queue->done + std::ssize(queue->waiting)};
}

// Does the queue's next piece of work, or else a piece that it waits for.
bool Machine::step(Queue& queue) {
  if (queue.waiting.empty()) return true;
  const Work& next = queue.waiting.front();
  for (const Mark& mark : next.after) {
    if (!mark.reached()) return step(*mark.queue);
  }
  if (next.ready && !next.ready()) return false;
  const Work work = std::move(queue.waiting.front());
  queue.waiting.pop_front();
  ++queue.done;
  ++steps;
  for (const Span& span : work.spans) expect_valid(span);  // It may have been freed since.
  if (work.run) work.run();
  return true;
}

// Mostly only what the mark needs is done, so a producer that nothing waits for is late. Now and
// then any other stream moves, so a writer that waits for nothing is early.
bool Machine::step_towards(const Mark& mark) {
  return step(random() % 4 == 0 ? *queues_[random() % queues_.size()] : *mark.queue);
}

void Machine::finish(Mark mark) {  // NOLINT(performance-unnecessary-value-param): it may unlock
  while (!mark.reached()) {
    if (step_towards(mark)) continue;
    const int64_t before = steps;
    for (const auto& queue : queues_) step(*queue);  // The other process may be waiting for these.
    if (steps == before)
      without_lock([] { std::this_thread::sleep_for(std::chrono::microseconds(500)); });
  }
}

void reset(const Options& options) {
  const std::lock_guard lock(machine().mutex);
  machine().reset(options);
}

void fail_call(const std::string& function, int skipped) {
  const std::lock_guard lock(machine().mutex);
  machine().doomed_calls[function] = machine().calls[function] + skipped + 1;
}

std::map<std::string, int> calls() {
  const std::lock_guard lock(machine().mutex);
  return machine().calls;
}

int64_t downloaded_bytes() {
  const std::lock_guard lock(machine().mutex);
  return machine().downloaded_bytes;
}

std::vector<std::string> take_faults() {
  const std::lock_guard lock(machine().mutex);
  return std::exchange(machine().faults, {});
}

}  // namespace nmt::stand_in
