// A stream and the host thread that drives it.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "src/device/backend.h"
#include "src/device/device.h"

namespace nmt {

class StreamThread {
 public:
  // Returns once the stream exists, so that whatever a library allocates for it is allocated while
  // no program runs.
  StreamThread(Device& device, Lane lane);
  ~StreamThread();

  // Runs the job, which must not throw, on the thread's thread.
  void start(std::function<void(Stream&)> job);
  void join();
  bool is_busy();

  Stream& stream() const { return *stream_; }  // for its own thread, or while it has no job

  // The stream's event number `index`. Events are made on demand and used again by later programs.
  Event* event(size_t index, bool timed);

  // A GPU ignores a wait for an event whose record has not been issued yet. So other threads hold
  // such a wait back until this one has said how many of its tasks are in the stream.
  void set_issued(int count);
  void await_issued(int count);

 private:
  void announce(std::condition_variable& signal, const auto& change);
  void await(std::condition_variable& signal, const auto& condition);
  void serve(Stream& stream);

  Device& device_;
  Stream* stream_ = nullptr;
  std::vector<std::unique_ptr<Event>> events_, timed_events_;
  std::mutex mutex_;
  std::condition_variable job_changed_, issued_changed_;
  std::function<void(Stream&)> job_;
  int issued_ = 0;
  bool quitting_ = false;
  std::thread thread_;
};

}  // namespace nmt
