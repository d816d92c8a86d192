#include "src/program/stream_thread.h"

#include <future>

namespace nmt {

void StreamThread::announce(std::condition_variable& signal, const auto& change) {
  {
    const std::lock_guard lock(mutex_);
    change();
  }
  signal.notify_all();
}

void StreamThread::await(std::condition_variable& signal, const auto& condition) {
  std::unique_lock lock(mutex_);
  signal.wait(lock, condition);
}

StreamThread::StreamThread(Device& device, Lane lane) : device_(device) {
  std::promise<void> promise;
  std::future<void> opened = promise.get_future();
  thread_ = std::thread([this, lane, outcome = std::move(promise)]() mutable {
    std::unique_ptr<Stream> stream;
    try {
      stream = device_.backend().make_stream(lane);
    } catch (...) {
      return outcome.set_exception(std::current_exception());
    }
    stream_ = stream.get();
    outcome.set_value();
    serve(*stream);
  });
  try {
    opened.get();
  } catch (...) {
    thread_.join();
    throw;
  }
}

StreamThread::~StreamThread() {
  announce(job_changed_, [&] { quitting_ = true; });
  thread_.join();
}

void StreamThread::serve(Stream& stream) {
  for (;;) {
    bool has_job = false;
    await(job_changed_, [&] {
      has_job = job_ != nullptr;
      return has_job || quitting_;
    });
    if (!has_job) return;
    job_(stream);
    announce(job_changed_, [&] { job_ = nullptr; });
  }
}

void StreamThread::start(std::function<void(Stream&)> job) {
  announce(job_changed_, [&] { job_ = std::move(job); });
}

void StreamThread::join() {
  await(job_changed_, [&] { return !job_; });
}

bool StreamThread::is_busy() {
  const std::lock_guard lock(mutex_);
  return job_ != nullptr;
}

Event* StreamThread::event(size_t index, bool timed) {
  auto& events = timed ? timed_events_ : events_;
  while (events.size() <= index) events.push_back(device_.backend().make_event(timed));
  return events[index].get();
}

void StreamThread::set_issued(int count) {
  announce(issued_changed_, [&] { issued_ = count; });
}

void StreamThread::await_issued(int count) {
  await(issued_changed_, [&] { return issued_ >= count; });
}

}  // namespace nmt
