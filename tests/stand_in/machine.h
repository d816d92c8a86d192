// The state behind all the stand-in functions. One lock guards it, and work runs under that lock.
// A call gives it up only while it waits for another process.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "src/base/errors.h"
#include "tests/stand_in/stand_in.h"

namespace nmt::stand_in {

class Fault : public Error {
 public:
  using Error::Error;
};

template <class... Args>
void require(bool condition, fmt::format_string<Args...> fault, Args&&... args) {
  if (!condition) throw Fault(fault, std::forward<Args>(args)...);
}

constexpr int kPinned = -1;  // in place of a GPU: pinned host memory

// Memory that some work touches, and the GPU that must own it.
struct Span {
  int gpu = 0;
  const void* start = nullptr;
  int64_t bytes = 0;
};

struct Queue;

// The point at which a stream has done its first `count` pieces of work.
struct Mark {
  std::shared_ptr<Queue> queue;
  int64_t count = 0;

  bool reached() const;
};

struct Work {
  std::vector<Mark> after;
  std::vector<Span> spans;
  std::function<void()> run;
  std::function<bool()> ready;  // For work that needs other processes: polled once its turn comes.
};

// Work that streams were given between cudaStreamBeginCapture and cudaStreamEndCapture.
struct Capture {
  struct Node {
    int gpu = 0;
    Work work;
    std::set<size_t> after;  // nodes
  };

  const Queue* origin = nullptr;
  std::thread::id thread = std::this_thread::get_id();
  std::vector<Node> nodes;
  bool invalidated = false;
};

struct Queue {
  int gpu = 0;
  std::shared_ptr<Capture> capture;  // while it takes part in one
  std::set<size_t> frontier;         // the nodes that its next one follows
  std::deque<Work> waiting;
  int64_t done = 0;
};

class Machine {
 public:
  ~Machine();

  // Runs the body of a vendor's function, and returns `failure` on a fault or if told to fail.
  int call(const char* function, int failure, const std::function<int()>& body);

  // The calling thread's GPU, on which this creates a context as a real call would.
  int current_gpu();
  void set_current_gpu(int gpu);
  void open_context(int gpu) const;
  void expect_current(int gpu, const char* what);
  // Launching or allocating while another thread issues a collective can deadlock.
  void expect_no_collective_under_way() const;

  // Handles are looked up before they are used, and reported if they are never destroyed.
  template <class T>
  T* create(const char* kind, T value) {
    auto object = std::make_shared<T>(std::move(value));
    handles_[object.get()] = {kind, object};
    return object.get();
  }
  template <class T>
  T& get(T* handle) const {
    require(handles_.contains(handle), "a handle is null, destroyed or was never made");
    return *handle;
  }
  void destroy(void* handle) { handles_.erase(handle); }
  // Gives up the lock during `wait`. The `busy` handles may not be used meanwhile, and are no leak
  // if it never ends.
  void without_lock(const std::function<void()>& wait, const std::vector<void*>& busy = {});

  void* allocate(int gpu, int64_t bytes);  // null if it does not fit
  void release(void* address, bool pinned);
  int64_t bytes_in_use(int gpu) const;
  int owner_of(const void* address) const;  // a GPU, or kPinned
  void expect_valid(const Span& span) const;

  std::shared_ptr<Queue> add_queue(int gpu);
  Mark end_of(cudaStream_t stream) const;  // It must not be capturing.
  Mark enqueue(cudaStream_t stream, Work work);
  Mark enqueue(const std::shared_ptr<Queue>& queue, Work work);
  std::vector<Queue*> capturing_queues(const Capture& capture) const;
  Capture* own_capture() const;         // that the calling thread has begun, if any
  bool step_towards(const Mark& mark);  // false if it waits for another process
  void finish(Mark mark);
  uint64_t random();

  void reset(const Options& fresh);

  std::mutex mutex;
  Options options;
  std::vector<std::string> faults;
  std::map<std::string, int> calls;
  std::map<std::string, int> doomed_calls;  // the number of the call that is to fail
  std::set<std::pair<int, int>> peers_enabled;
  int64_t downloaded_bytes = 0;
  std::thread::id grouping_thread;  // between ncclGroupStart and ncclGroupEnd
  int64_t steps = 0;                // pieces of work done, which is also the clock

 private:
  struct Block {
    int gpu = 0;
    int64_t bytes = 0;
    bool poisoned = false;  // on first use, which spares libraries' large workspaces
  };
  struct Handle {
    const char* kind = nullptr;
    std::shared_ptr<void> object;
  };

  const std::byte* block_at(const void* address) const;
  bool step(Queue& queue);

  std::map<const std::byte*, Block> blocks_;
  std::map<const void*, Handle> handles_;
  std::vector<std::shared_ptr<Queue>> queues_;
  uint64_t draws_ = 0;
};

Machine& machine();

}  // namespace nmt::stand_in

struct CUstream_st {  // NOLINT(readability-identifier-naming): the vendor's name
  std::shared_ptr<nmt::stand_in::Queue> queue;
};
