// The device interface: all that a kind of hardware has to provide.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "src/device/tensor.h"

namespace nmt {

struct Collective;
struct Operation;

// A device has a stream for each lane, so that copies overlap computation.
enum class Lane : uint8_t { kCompute, kTransfer, kExchange };
constexpr int kLanesPerDevice = 3;

// A point in a stream's work. It is recorded again in later programs.
class Event {
 public:
  virtual ~Event() = default;
  // Both events are timed ones of one device, and their streams have been synchronised.
  virtual double seconds_since(const Event& earlier) const = 0;
  // Returns once the stream has reached it. Its `record` call has already returned.
  virtual void synchronize() const = 0;
};

// A queue of work that runs in order. It has a host thread of its own, which makes every call below
// and also creates and destroys it; while that is idle, a GraphCapturer may borrow the stream, and
// any thread a CPU's. Calls may return before their work is done.
class Stream {
 public:
  virtual ~Stream() = default;
  // The operation has been checked and has addresses. Its first tensor is not empty, though others
  // may be. Views may have any stride, and are aligned only to their elements. A Copy may read
  // another device's memory, or write the host's. A Collective goes to its communicator, which may
  // call this stream in turn, so hold no lock across it.
  virtual void run(const Operation& operation) = 0;
  // The event is one of this stream's device.
  virtual void record(Event& event) = 0;
  // The event may be another device's, or the host's. Its `record` call has already returned.
  virtual void wait(const Event& event) = 0;
  // Waits for all work, and delivers the downloads. It is called after a failure too, and leaves
  // the stream ready for another program.
  virtual void synchronize() = 0;
  // Tells a profiler which layer the following work belongs to; null for none.
  virtual void label(const char* /*layer*/) noexcept {}
};

// Work that was captured once, and is launched again by one call.
class Graph {
 public:
  virtual ~Graph() = default;
  // On the stream that was its origin. Whatever that does next follows all the graph's work.
  virtual void launch(Stream& stream) = 0;
};

struct CapturedTask {
  Stream* stream;
  const Operation* operation;  // not a Collective
  std::byte* host;             // in the capturer's host memory, for an Upload or a Download
  std::vector<int> waits;      // for earlier tasks of the same graph
};

// Used only while no program runs.
class GraphCapturer {
 public:
  virtual ~GraphCapturer() = default;
  // Graphs read and write this each time that they run. It must outlive them.
  virtual std::span<std::byte> host_memory() = 0;
  // What a graph takes, outside the pool, for each launch in it.
  virtual int64_t bytes_per_launch() const = 0;
  // Runs nothing. The streams may be any devices'. After a failure they are as they were.
  virtual std::unique_ptr<Graph> capture(Stream& origin, std::span<const CapturedTask> tasks) = 0;
};

// One device. Memory and events are made and freed by any thread, but only while no program runs.
// The same hardware is opened several times in a process, and may be twice in one job.
class Backend {
 public:
  virtual ~Backend() = default;
  // Aligned to 256 bytes, with undefined contents. Null if the hardware has no room. The host adds
  // offsets to the address and kernels follow it, so a handle will not do.
  virtual std::byte* allocate(int64_t bytes) = 0;
  virtual void release(std::byte* address, int64_t bytes) noexcept = 0;
  // Host memory that this device's streams can copy to and from. Null if any will do.
  virtual std::shared_ptr<std::byte> allocate_pinned(int64_t /*bytes*/) { return nullptr; }
  virtual std::unique_ptr<Stream> make_stream(Lane lane) = 0;
  virtual std::unique_ptr<Event> make_event(bool timed) = 0;
  virtual std::unique_ptr<GraphCapturer> make_capturer() { return nullptr; }  // if it has graphs
};

// A library's collectives among a fixed group of devices.
class Communicator {
 public:
  virtual ~Communicator() = default;
  // Called by the stream that was given the operation. The work follows everything already in that
  // stream, and whatever the stream does next follows the work on every rank.
  virtual void run(const Collective& collective, Stream& stream) = 0;
};

}  // namespace nmt
