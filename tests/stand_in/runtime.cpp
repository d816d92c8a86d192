// The part of the CUDA runtime that the back end calls.
#include "tests/stand_in/runtime.h"

#include <cstring>
#include <optional>
#include <utility>

#include "tests/stand_in/launch.h"
#include "tests/stand_in/threads.h"

using namespace nmt::stand_in;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct CUevent_st {
  int gpu = 0;
  bool timed = false;
  std::optional<Mark> mark;  // the latest record
  std::shared_ptr<int64_t> time;
  std::shared_ptr<Capture> capture;  // if the latest record was in one
  std::set<size_t> frontier;
};

namespace {

int64_t extent(int64_t rows, int64_t pitch, int64_t width) {
  return rows == 0 || width == 0 ? 0 : (rows - 1) * pitch + width;
}

struct Side {
  int gpu;
  const void* start;
  size_t pitch;
};

void enqueue_copy(Machine& m, Side to, Side from, size_t width, size_t rows, cudaStream_t stream) {
  m.current_gpu();
  m.expect_no_collective_under_way();
  require(width <= to.pitch && width <= from.pitch, "a pitch is less than the width");
  m.enqueue(stream, {.spans = {{to.gpu, to.start, extent(rows, to.pitch, width)},
                               {from.gpu, from.start, extent(rows, from.pitch, width)}},
                     .run = [=] {
                       if (to.gpu == kPinned) machine().downloaded_bytes += width * rows;
                       for (size_t row = 0; row < rows; ++row) {
                         std::memcpy(
                             static_cast<char*>(const_cast<void*>(to.start)) + row * to.pitch,
                             static_cast<const char*>(from.start) + row * from.pitch, width);
                       }
                     }});
}

// The host's side must be pinned, and the GPU's side on the stream's own GPU.
void enqueue_copy(Machine& m, void* to, size_t to_pitch, const void* from, size_t from_pitch,
                  size_t width, size_t rows, cudaMemcpyKind kind, cudaStream_t stream) {
  const int gpu = m.get(stream).queue->gpu;
  if (kind == cudaMemcpyDefault) {
    const Side target{m.owner_of(to), to, to_pitch}, source{m.owner_of(from), from, from_pitch};
    require(target.gpu == gpu || source.gpu == gpu, "neither side is on the stream's GPU");
    if (m.options.freeze_captured_uploads && source.gpu == kPinned && stream->queue->capture) {
      // The values are taken at the first launch, and serve all later ones.
      m.enqueue(stream, {.run = [=, frozen = std::make_shared<std::string>()] {
                  if (frozen->empty()) frozen->assign(static_cast<const char*>(from), width);
                  frozen->copy(static_cast<char*>(const_cast<void*>(from)), width);
                }});
    }
    return enqueue_copy(m, target, source, width, rows, stream);
  }
  enqueue_copy(m, {kind == cudaMemcpyDeviceToHost ? kPinned : gpu, to, to_pitch},
               {kind == cudaMemcpyHostToDevice ? kPinned : gpu, from, from_pitch}, width, rows,
               stream);
}

const Mark& latest_record(Machine& m, cudaEvent_t event) {
  m.current_gpu();
  require(!m.get(event).capture, "the event was recorded in a capture");
  require(event->mark.has_value(), "the event has never been recorded");
  return *event->mark;
}

}  // namespace

void nmt::stand_in::launch(Launch launch) {
  call("cudaLaunchKernel", [&](Machine& m) {
    const int gpu = m.get(launch.stream).queue->gpu;
    m.expect_current(gpu, "the stream");
    m.expect_no_collective_under_way();
    require(launch.blocks > 0 && launch.blocks <= INT32_MAX, "a grid of {} blocks", launch.blocks);
    require(launch.threads > 0 && launch.threads <= 1024 && launch.threads % 32 == 0,
            "a block of {} threads", launch.threads);
    Work work;
    for (const Tensor& tensor : launch.tensors) {
      const int64_t elements = extent(tensor.rows, tensor.stride, tensor.cols);
      if (tensor) work.spans.push_back({gpu, tensor.data(), elements * size_of(tensor.type)});
    }
    work.run = [launch, seed = m.random()] {
      run_grid(launch.blocks, launch.threads, seed, launch.kernel);
    };
    if (m.options.skip_arithmetic) work.run = nullptr;
    m.enqueue(launch.stream, std::move(work));
  });
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t status) {
  if (status == cudaErrorInvalidDevice) return "invalid device ordinal";
  return status == cudaErrorMemoryAllocation ? "out of memory" : "the stand-in failed";
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine().options.driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return call(__func__, [&](Machine& m) { *count = m.options.gpus; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  return call(__func__, [&](Machine& m) {
    require(gpu >= 0 && gpu < m.options.gpus, "there is no GPU {}", gpu);
    *properties = {};
    std::strcpy(properties->name, "Stand-in GPU");
    properties->totalGlobalMem = m.options.memory;
    properties->major = m.options.major_capability;
  });
}

cudaError_t cudaSetDevice(int gpu) {
  return call(__func__, [&](Machine& m) {
    if (gpu < 0 || gpu >= m.options.gpus) return cudaErrorInvalidDevice;
    m.set_current_gpu(gpu);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* answer, int gpu, int peer) {
  return call(__func__, [&](Machine& m) { *answer = m.options.peer_access && gpu != peer; });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return call(__func__, [&](Machine& m) {
    require(m.options.peer_access && peer != m.current_gpu() && flags == 0,
            "GPU {} cannot be a peer", peer);
    m.open_context(peer);
    const bool is_new = m.peers_enabled.emplace(m.current_gpu(), peer).second;
    return is_new ? cudaSuccess : cudaErrorPeerAccessAlreadyEnabled;
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return call(__func__, [&](Machine& m) {
    return m.peers_enabled.erase({m.current_gpu(), peer}) > 0 ? cudaSuccess
                                                              : cudaErrorPeerAccessNotEnabled;
  });
}

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  return call(__func__, [&](Machine& m) {
    *total = m.options.memory;
    *available = m.options.memory - m.bytes_in_use(m.current_gpu());
  });
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  const auto body = [&](Machine& m) {
    *address = m.allocate(m.current_gpu(), bytes);
    return *address ? cudaSuccess : cudaErrorMemoryAllocation;
  };
  return call(__func__, body, cudaErrorMemoryAllocation);
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return call(__func__, [&](Machine& m) {
    m.current_gpu();
    *address = m.allocate(kPinned, bytes);
  });
}

cudaError_t cudaFree(void* address) {
  return call(__func__, [&](Machine& m) { m.release(address, /*pinned=*/false); });
}

cudaError_t cudaFreeHost(void* address) {
  return call(__func__, [&](Machine& m) { m.release(address, /*pinned=*/true); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call(__func__,
              [&](Machine& m) { enqueue_copy(m, to, bytes, from, bytes, bytes, 1, kind, stream); });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t rows, cudaMemcpyKind kind, cudaStream_t stream) {
  return call(__func__, [&](Machine& m) {
    enqueue_copy(m, to, to_pitch, from, from_pitch, width, rows, kind, stream);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_gpu, const void* from, int from_gpu, size_t bytes,
                                cudaStream_t stream) {
  return call(__func__, [&](Machine& m) {
    require(!m.get(stream).queue->capture, "this cannot be captured");
    enqueue_copy(m, {to_gpu, to, bytes}, {from_gpu, from, bytes}, bytes, 1, stream);
    if (m.options.corrupt_peer_copies && m.peers_enabled.contains({to_gpu, from_gpu})) {
      m.enqueue(stream, {.run = [=] { std::memset(to, 0, bytes); }});
    }
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return call(__func__, [&](Machine& m) {
    require(flags == cudaStreamNonBlocking, "this stream would wait for the legacy one");
    *stream = m.create("a stream", CUstream_st{m.add_queue(m.current_gpu())});
  });
}

// Its remaining work still runs, at some time.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call(__func__, [&](Machine& m) {
    m.expect_current(m.get(stream).queue->gpu, "the stream");
    m.destroy(stream);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call(__func__, [&](Machine& m) {
    m.current_gpu();
    m.finish(m.end_of(stream));
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return call(__func__, [&](Machine& m) {
    m.current_gpu();
    if (m.end_of(stream).reached()) return cudaSuccess;
    m.step_towards(m.end_of(stream));
    return cudaErrorNotReady;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return call(__func__, [&](Machine& m) {
    if (!m.get(event).capture) return void(m.enqueue(stream, {.after = {latest_record(m, event)}}));
    Queue& queue = *m.get(stream).queue;
    require(!m.capturing_queues(*event->capture).empty(), "the event's capture has ended");
    require(!queue.capture || queue.capture == event->capture, "this would merge two captures");
    queue.capture = event->capture;
    queue.frontier.insert(event->frontier.begin(), event->frontier.end());
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call(__func__, [&](Machine& m) {
    const bool timed = (flags & cudaEventDisableTiming) == 0;
    *event = m.create("an event", CUevent_st{.gpu = m.current_gpu(), .timed = timed});
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call(__func__, [&](Machine& m) {
    m.expect_current(m.get(event).gpu, "the event");
    m.destroy(event);
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call(__func__, [&](Machine& m) {
    m.expect_current(m.get(event).gpu, "the event");
    m.expect_current(m.get(stream).queue->gpu, "the stream");
    event->capture = stream->queue->capture;
    event->frontier = stream->queue->frontier;
    if (event->capture) return;
    event->time = std::make_shared<int64_t>();
    event->mark = m.enqueue(stream, {.run = [&m, time = event->time] { *time = m.steps; }});
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call(__func__, [&](Machine& m) { m.finish(latest_record(m, event)); });
}

// Each piece of work takes a microsecond.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call(__func__, [&](Machine& m) {
    if (!latest_record(m, start).reached() || !latest_record(m, end).reached()) {
      return cudaErrorNotReady;
    }
    require(start->timed && end->timed && start->gpu == end->gpu,
            "the events are not timed ones of one GPU");
    *milliseconds = static_cast<float>(*end->time - *start->time) / 1000;
    return cudaSuccess;
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
