#include "src/program/executor.h"

#include <fmt/ranges.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <map>
#include <set>
#include <utility>

#include "src/base/context.h"
#include "src/base/durations.h"
#include "src/program/stream_thread.h"

namespace nmt {
namespace {

// Gives the temporaries their addresses, and every tensor that of its buffer.
void bind_addresses(Schedule& schedule) {
  for (size_t i = 0; i < schedule.offsets.size(); ++i) {
    Buffer& buffer = schedule.program.temporaries()[i];
    std::byte* workspace =
        buffer.device->pool().workspace(schedule.workspace_bytes(*buffer.device));
    buffer.address = workspace + schedule.offsets[i];
  }
  for (Task& task : schedule.program.tasks()) {
    for_each_tensor(task.operation,
                    [](Tensor& tensor, bool) { tensor.base = tensor.buffer->address; });
  }
}

}  // namespace

// One schedule on its way through the threads. Its items are tasks, or those of a Replay.
class Executor::Launch {
 public:
  Launch(Executor& executor, const Schedule& schedule, const Replay* replay, bool timed)
      : waits_(replay ? replay->waits : schedule.waits), items_(waits_.size()), timed_(timed) {
    std::vector<bool> awaited(items_.size());
    for (const std::vector<int>& waits : waits_) {
      for (const int item : waits) awaited[item] = true;
    }
    for (int position = 0; position < std::ssize(items_); ++position) {
      const int item = replay ? position : schedule.order[position];
      const Task& task = schedule.program.tasks()[replay ? replay->tasks[item] : item];
      Queue& queue = queues_[task.stream()];
      if (!queue.thread) {
        queue.thread = &executor.thread_of(*task.device, task.lane);
        queue.thread->set_issued(0);
      }
      queue.items.push_back(item);
      const auto next_event = [&] { return queue.thread->event(queue.events++, timed); };
      items_[item] = {.task = &task,
                      .graph = replay ? replay->graphs[item].get() : nullptr,
                      .thread = queue.thread,
                      .count = static_cast<int>(queue.items.size()),
                      .start = timed ? next_event() : nullptr,
                      .end = timed || awaited[item] ? next_event() : nullptr};
      if (timed && !queue.origin) queue.origin = next_event();
    }
  }

  // With `here`, `join` does a first CPU's part on the calling thread. That spares two hand-overs,
  // which take as long as a small program.
  void start(bool here) {
    for (auto& [index, queue] : queues_) {
      const Task& first = *items_[queue.items.front()].task;
      if (here && !own_ && !first.device->spec().is_gpu()) {
        own_ = &queue;
      } else {
        queue.thread->start([this, &theirs = queue](Stream& stream) { serve(theirs, stream); });
      }
    }
  }

  void join() {
    const Watch watch(context_.stall_seconds, std::bind_front(&Launch::describe_stall, this));
    if (own_) serve(*own_, own_->thread->stream());
    for (auto& [index, queue] : queues_) queue.thread->join();
  }

  std::string describe_stall(double quiet) const {
    std::set<std::string> stuck;    // inside an operation
    std::set<std::string> waiting;  // for a GPU, or for one of those
    bool on_other_processes = false;
    for (const auto& [index, queue] : queues_) {
      const Task* task = queue.running;
      const auto* collective = task ? std::get_if<Collective>(&task->operation) : nullptr;
      if (collective && collective->leaves_process) {
        on_other_processes = true;
      } else if (task) {
        stuck.insert(fmt::format("{} (in {})", task->device->name(), task->traits.label));
      } else if (queue.thread->is_busy()) {
        waiting.insert(items_[queue.items.front()].task->device->name());
      }
    }
    if (const std::lock_guard lock(failure_mutex_); failure_)
      return describe_failure(failure_).cause;
    if (stuck.empty() && on_other_processes) {
      if (quiet < 2 * context_.stall_seconds) return "";  // The process at fault knows more.
      return fmt::format("the other processes have sent no gradients for {:.0f} s", quiet);
    }
    return fmt::format(
        "{} made no progress for {:.0f} s; if it is only slow, raise --stall-timeout",
        fmt::join(stuck.empty() ? waiting : stuck, ", "), quiet);
  }

  Timeline result() const {
    if (failure_) std::rethrow_exception(failure_);
    Timeline timeline;
    for (const Item& item : items_) {
      if (!timed_) break;
      const Queue& queue = queues_.at(item.task->stream());
      timeline.push_back({queue.delay + item.start->seconds_since(*queue.origin),
                          queue.delay + item.end->seconds_since(*queue.origin)});
    }
    return timeline;
  }

 private:
  struct Queue {
    StreamThread* thread = nullptr;
    std::vector<int> items;
    size_t events = 0;
    Event* origin = nullptr;  // A GPU cannot time across devices, so each stream has its own.
    double delay = 0;         // from the launch to the origin
    std::atomic<const Task*> running = nullptr;
  };

  struct Item {
    const Task* task = nullptr;
    Graph* graph = nullptr;  // runs in its place
    StreamThread* thread = nullptr;
    int count = 0;  // of the thread's items, up to and with this one
    Event* start = nullptr;
    Event* end = nullptr;
  };

  void serve(Queue& queue, Stream& stream) {
    guard([&] { issue(queue, stream); });
    queue.thread->set_issued(INT_MAX);  // After a failure, nobody may wait for the rest.
    stream.label(nullptr);
    guard([&] { stream.synchronize(); });
  }

  void issue(Queue& queue, Stream& stream) {
    if (timed_) {
      queue.delay = seconds_since(launched_);
      stream.record(*queue.origin);
    }
    for (const int index : queue.items) {
      for (const int other : waits_[index]) {
        items_[other].thread->await_issued(items_[other].count);
        if (failed_) return;
        stream.wait(*items_[other].end);
      }
      if (failed_) return;
      context_.count_task();
      const Item& item = items_[index];
      if (item.start) stream.record(*item.start);
      queue.running = item.task;
      stream.label(item.graph ? "graph" : item.task->traits.label);
      if (item.graph) {
        item.graph->launch(stream);
      } else {
        stream.run(item.task->operation);
      }
      queue.running = nullptr;
      if (item.end) {
        stream.record(*item.end);
        queue.thread->set_issued(item.count);
      }
    }
  }

  void guard(const auto& work) {
    try {
      work();
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  Context& context_ = Context::current();
  const std::vector<std::vector<int>>& waits_;
  std::vector<Item> items_;
  std::map<int, Queue> queues_;  // by stream
  Queue* own_ = nullptr;
  bool timed_;
  Clock::time_point launched_ = Clock::now();
  std::atomic<bool> failed_ = false;
  mutable std::mutex failure_mutex_;
  std::exception_ptr failure_;  // the first
};

Executor::Executor() = default;

Executor::~Executor() {
  if (launch_) launch_->join();
}

StreamThread& Executor::thread_of(Device& device, Lane lane) {
  std::unique_ptr<StreamThread>& thread = threads_[{device.index(), lane}];
  if (!thread) thread = std::make_unique<StreamThread>(device, lane);
  return *thread;
}

void Executor::start(const Schedule& schedule, const Replay* replay, bool timed, bool here) {
  launch_ = std::make_unique<Launch>(*this, schedule, replay, timed);
  launch_->start(here);
}

void Executor::launch(Schedule& schedule, bool timed) {
  bind_addresses(schedule);
  start(schedule, nullptr, timed);
}

void Executor::allow_graphs(Backend& backend, int64_t bytes) {
  if (auto capturer = backend.make_capturer()) graphs_.emplace(std::move(capturer), bytes);
}

bool Executor::replay(Schedule& schedule) {
  bind_addresses(schedule);
  const auto stream_of = [&](const Task& task) -> Stream& {
    return thread_of(*task.device, task.lane).stream();
  };
  const Replay* replay = graphs_ ? graphs_->find(schedule, stream_of) : nullptr;
  if (replay) {
    graphs_->stage_uploads(schedule);
    replayed_ = &schedule;
  }
  start(schedule, replay, /*timed=*/false);
  return replay != nullptr;
}

Timeline Executor::finish() {
  launch_->join();
  const std::unique_ptr<Launch> launch = std::exchange(launch_, nullptr);
  const Schedule* replayed = std::exchange(replayed_, nullptr);
  Timeline timeline = launch->result();
  if (replayed) graphs_->deliver_downloads(*replayed);
  return timeline;
}

Schedule Executor::run(Program program) {
  Schedule schedule = schedules_.schedule(std::move(program));
  bind_addresses(schedule);
  start(schedule, nullptr, /*timed=*/false, /*here=*/true);
  finish();
  return schedule;
}

}  // namespace nmt
