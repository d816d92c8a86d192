#include "src/program/ordering.h"

#include <memory_resource>
#include <queue>
#include <tuple>
#include <unordered_map>

#include "src/program/cost.h"

namespace nmt {
namespace {

template <class T>
using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

// Who last wrote each byte of a buffer, and who has read it since.
class History {
 public:
  explicit History(std::pmr::memory_resource* memory) : runs_(1, memory), reads_(memory) {}

  // Adds to `before` the tasks that this access must follow. Earlier ones are reached through them.
  void record(int task, const Access& access, std::vector<int>& before) {
    const auto follow = [&](int other) {
      if (other >= 0 && other != task) before.push_back(other);
    };
    const int64_t first = split(access.bytes.begin);
    const int64_t end = split(access.bytes.end);
    for (Run& run : std::span(runs_).subspan(first, end - first)) {
      follow(run.writer);
      if (access.writes) {
        for (int i = run.latest_read; i >= 0; i = reads_[i].previous) follow(reads_[i].task);
      } else {
        reads_.push_back({task, run.latest_read});
        run.latest_read = static_cast<int>(reads_.size()) - 1;
      }
    }
    if (!access.writes) return;
    runs_.erase(runs_.begin() + first + 1, runs_.begin() + end);
    runs_[first] = {access.bytes.begin, task};
  }

 private:
  struct Run {  // of bytes with one history, up to the next run
    int64_t begin = 0;
    int writer = -1;
    int latest_read = -1;
  };
  struct Read {
    int task;
    int previous;
  };

  // Returns the index of the run that begins at this byte.
  int64_t split(int64_t byte) {
    auto run = std::ranges::upper_bound(runs_, byte, {}, &Run::begin) - 1;
    if (run->begin < byte) run = runs_.insert(run + 1, {byte, run->writer, run->latest_read});
    return run - runs_.begin();
  }

  std::pmr::vector<Run> runs_;
  std::pmr::vector<Read> reads_;
};

class Simulation {
 public:
  Simulation(const Program& program, const Dependencies& dependencies)
      : tasks_(program.tasks()),
        max_in_flight_(program.max_in_flight),
        defer_(program.defer),
        followers_(tasks_.size()),
        blockers_(tasks_.size()) {
    result_.timeline.resize(tasks_.size());
    for (int task = 0; task < std::ssize(tasks_); ++task) {
      const size_t micro_batch = tasks_[task].traits.micro_batch;
      micro_batches_.resize(std::max(micro_batches_.size(), micro_batch + 1));
      ++micro_batches_[micro_batch].unfinished;
      streams_.resize(std::max<size_t>(streams_.size(), tasks_[task].stream() + 1));
      blockers_[task] = static_cast<int>(dependencies[task].size());
      for (const int before : dependencies[task]) followers_[before].push_back(task);
    }
  }

  Ordering run() && {
    for (int task = 0; task < std::ssize(tasks_); ++task) {
      if (blockers_[task] == 0) release(task);
    }
    admit_micro_batches();
    for (start_tasks(); !running_.empty(); start_tasks()) {
      now_ = running_.top().first;
      while (!running_.empty() && running_.top().first == now_) {
        const int task = running_.top().second;
        running_.pop();
        if (result_.timeline[task].end > now_) {  // It was slowed down on the way.
          running_.emplace(result_.timeline[task].end, task);
        } else {
          finish(task);
        }
      }
    }
    return std::move(result_);
  }

 private:
  // Deferrable work yields to its own micro-batch and the next; otherwise the recorded order
  // decides.
  using Urgency = std::tuple<int, bool, int>;

  struct StreamState {
    MinHeap<Urgency> ready;
    int running = -1;       // its task, if it has one
    double lost_share = 0;  // of its speed, to the exchange
    double lost_until = 0;
  };

  struct MicroBatch {
    int unfinished = 0;
    std::vector<int> held_back;
  };

  void release(int task) {
    const TaskTraits& traits = tasks_[task].traits;
    if (traits.micro_batch >= admitted_)
      return micro_batches_[traits.micro_batch].held_back.push_back(task);
    const bool deferred = defer_ && traits.deferrable;
    streams_[tasks_[task].stream()].ready.emplace(traits.micro_batch + (deferred ? 1 : 0), deferred,
                                                  task);
    ready_streams_.push_back(tasks_[task].stream());
  }

  void admit_micro_batches() {
    while (oldest_ < std::ssize(micro_batches_) && micro_batches_[oldest_].unfinished == 0)
      ++oldest_;
    while (admitted_ < std::min<int64_t>(std::ssize(micro_batches_), oldest_ + max_in_flight_)) {
      for (const int task : micro_batches_[admitted_++].held_back) release(task);
    }
  }

  void start_tasks() {
    for (const int index : ready_streams_) {
      StreamState& stream = streams_[index];
      if (stream.running >= 0 || stream.ready.empty()) continue;
      const int task = std::get<2>(stream.ready.top());
      stream.ready.pop();
      stream.running = task;
      result_.order.push_back(task);
      result_.timeline[task] = {now_, now_ + predicted_seconds(tasks_[task])};
      slow_down(stream);
      running_.emplace(result_.timeline[task].end, task);
      contend(task);
    }
    ready_streams_.clear();
  }

  // Lengthens the stream's task by what it loses from now on.
  void slow_down(const StreamState& stream) {
    if (stream.running < 0 || stream.lost_until <= now_) return;
    double& end = result_.timeline[stream.running].end;
    const double slowed =
        std::min(stream.lost_until - now_, (end - now_) / (1 - stream.lost_share));
    end += std::max(0.0, slowed * stream.lost_share);
  }

  // Where two exchanges touch a device at once, only the earlier slows it.
  void contend(int task) {
    const double share = contention(tasks_[task]);
    if (share == 0) return;
    for (const Access& access : tasks_[task].accesses) {
      const size_t index =
          access.buffer->device->index() * kLanesPerDevice + static_cast<int>(Lane::kCompute);
      if (index >= streams_.size()) continue;
      StreamState& compute = streams_[index];
      if (compute.lost_until > now_) continue;
      compute.lost_share = share;
      compute.lost_until = result_.timeline[task].end;
      slow_down(compute);
    }
  }

  void finish(int task) {
    streams_[tasks_[task].stream()].running = -1;
    ready_streams_.push_back(tasks_[task].stream());
    for (const int follower : followers_[task]) {
      if (--blockers_[follower] == 0) release(follower);
    }
    --micro_batches_[tasks_[task].traits.micro_batch].unfinished;
    admit_micro_batches();
  }

  const std::deque<Task>& tasks_;
  int max_in_flight_;
  bool defer_;
  std::vector<std::vector<int>> followers_;
  std::vector<int> blockers_;  // by task: how many of its dependencies have not ended
  std::vector<StreamState> streams_;
  std::vector<int> ready_streams_;  // streams that may be able to start a task
  std::vector<MicroBatch> micro_batches_;
  int oldest_ = 0;    // the first micro-batch that has not ended
  int admitted_ = 0;  // the first micro-batch that may not start yet
  MinHeap<std::pair<double, int>> running_;
  double now_ = 0;
  Ordering result_;
};

}  // namespace

Dependencies find_dependencies(const Program& program) {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<const Buffer*, History> histories(program.temporaries().size(), &memory);
  Dependencies dependencies(program.tasks().size());
  int latest_between_processes = -1;

  for (int task = 0; task < std::ssize(program.tasks()); ++task) {
    std::vector<int>& before = dependencies[task];
    const auto* collective = std::get_if<Collective>(&program.tasks()[task].operation);
    if (collective && collective->leaves_process) {
      if (latest_between_processes >= 0) before.push_back(latest_between_processes);
      latest_between_processes = task;
    }
    for (const Access& access : program.tasks()[task].accesses)
      histories.try_emplace(access.buffer, &memory).first->second.record(task, access, before);
  }
  return dependencies;
}

Ordering simulate(const Program& program, const Dependencies& dependencies) {
  return Simulation(program, dependencies).run();
}

}  // namespace nmt
