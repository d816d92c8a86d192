#include "src/program/replay.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "src/base/errors.h"
#include "src/base/log.h"
#include "src/program/cost.h"

namespace nmt {
namespace {

constexpr size_t kMostSeen = 1 << 16;

bool stays_outside(const Task& task) {
  return std::holds_alternative<Collective>(task.operation) ||
         std::ranges::any_of(task.accesses, [](const Access& access) {
           return access.buffer->device->spec().is_host;
         });
}

// By task, and then the end: where its values lie in the graphs' host memory.
std::vector<int64_t> host_offsets(const Program& program) {
  std::vector<int64_t> offsets{0};
  for (const Task& task : program.tasks()) {
    const auto* upload = std::get_if<Upload>(&task.operation);
    const auto* download = std::get_if<Download>(&task.operation);
    const int64_t bytes = upload ? upload->out.bytes() : download ? download->in.bytes() : 0;
    offsets.push_back(offsets.back() + round_up(bytes, kAlignment));
  }
  return offsets;
}

// By task: the first task of the devices that share its graphs. One outside them has only itself.
std::vector<int> find_origins(const Schedule& schedule) {
  const std::deque<Task>& tasks = schedule.program.tasks();
  std::map<const Device*, int> first_tasks;
  for (int task = 0; task < std::ssize(tasks); ++task) {
    if (!stays_outside(tasks[task])) first_tasks.try_emplace(tasks[task].device, task);
  }
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const int other : schedule.waits[task]) {
      if (stays_outside(tasks[task]) || stays_outside(tasks[other])) continue;
      const auto [kept, merged] =
          std::minmax({first_tasks[tasks[task].device], first_tasks[tasks[other].device]});
      for (auto& [device, first] : first_tasks) first = first == merged ? kept : first;
    }
  }
  std::vector<int> origins(tasks.size());
  for (int task = 0; task < std::ssize(tasks); ++task)
    origins[task] = stays_outside(tasks[task]) ? task : first_tasks[tasks[task].device];
  return origins;
}

// Fills in all but the graphs. Returns each item's tasks.
std::vector<std::vector<int>> cut_into_items(const Schedule& schedule, Replay& replay) {
  const std::deque<Task>& tasks = schedule.program.tasks();
  const std::vector<int> origins = find_origins(schedule);
  std::vector<std::vector<int>> members;
  std::vector<int> item_of(tasks.size());
  std::map<int, int> open_items;  // by origin
  std::map<int, int> latest;      // task, by stream
  for (const int task : schedule.order) {
    std::vector<int> before = schedule.waits[task];
    if (const auto [previous, is_first] = latest.try_emplace(tasks[task].stream(), task); !is_first)
      before.push_back(std::exchange(previous->second, task));
    std::erase_if(before, [&](int other) {
      return tasks[origins[other]].stream() == tasks[origins[task]].stream();
    });

    // A graph waits only at its start, so work that needs nothing from outside stays ahead of the
    // wait.
    const auto open = open_items.find(origins[task]);
    if (open == open_items.end() || (!before.empty() && replay.waits[open->second].empty())) {
      open_items[origins[task]] = static_cast<int>(members.size());
      members.emplace_back();
      replay.tasks.push_back(origins[task]);
      replay.waits.emplace_back();
    }
    const int item = item_of[task] = open_items[origins[task]];
    members[item].push_back(task);
    for (const int other : before) {
      if (std::ranges::count(replay.waits[item], item_of[other]) == 0)
        replay.waits[item].push_back(item_of[other]);
    }
    if (stays_outside(tasks[task])) open_items.clear();
  }
  return members;
}

}  // namespace

const Replay* ReplayCache::find(const Schedule& schedule, const StreamOf& stream_of) {
  forget_if_moved(schedule);
  if (const auto known = replays_.find(schedule.key); known != replays_.end())
    return &known->second;
  if (seen_.size() > kMostSeen) seen_.clear();
  if (seen_.insert(schedule.key).second || !take_room(schedule)) return nullptr;
  try {
    return &replays_.emplace(schedule.key, capture(schedule, stream_of)).first->second;
  } catch (const Error& error) {
    warn("steps of new shapes will run without CUDA graphs: {}", error.what());
    budget_ = 0;
    return nullptr;
  }
}

void ReplayCache::forget_if_moved(const Schedule& schedule) {
  for (const Buffer& buffer : schedule.program.temporaries()) {
    const std::byte* workspace = buffer.address - schedule.offsets[buffer.temporary];
    const std::byte* before = std::exchange(workspaces_[buffer.device], workspace);
    if (!before || before == workspace) continue;
    replays_.clear();
    bytes_.clear();
  }
}

bool ReplayCache::take_room(const Schedule& schedule) {
  if (host_offsets(schedule.program).back() > std::ssize(capturer_->host_memory())) return false;
  auto bytes = bytes_;
  for (const Task& task : schedule.program.tasks()) {
    bytes[task.device] += std::llround(work_in(task).launches) * capturer_->bytes_per_launch();
    if (bytes[task.device] > budget_) return false;
  }
  bytes_ = std::move(bytes);
  return true;
}

Replay ReplayCache::capture(const Schedule& schedule, const StreamOf& stream_of) {
  const std::deque<Task>& tasks = schedule.program.tasks();
  const std::vector<int64_t> offsets = host_offsets(schedule.program);
  Replay replay;
  for (const std::vector<int>& members : cut_into_items(schedule, replay)) {
    const Task& origin = tasks[replay.tasks[replay.graphs.size()]];
    std::unique_ptr<Graph>& graph = replay.graphs.emplace_back();
    if (stays_outside(origin)) continue;
    std::vector<CapturedTask> captured;
    std::map<int, int> places;  // in `captured`, by task
    for (const int task : members) {
      places[task] = static_cast<int>(captured.size());
      captured.push_back({&stream_of(tasks[task]), &tasks[task].operation,
                          capturer_->host_memory().data() + offsets[task]});
      for (const int other : schedule.waits[task]) {
        if (places.contains(other)) captured.back().waits.push_back(places[other]);
      }
    }
    graph = capturer_->capture(stream_of(origin), captured);
  }
  return replay;
}

void ReplayCache::stage_uploads(const Schedule& schedule) {
  const std::vector<int64_t> offsets = host_offsets(schedule.program);
  for (size_t task = 0; task + 1 < offsets.size(); ++task) {
    if (const auto* op = std::get_if<Upload>(&schedule.program.tasks()[task].operation))
      std::memcpy(&capturer_->host_memory()[offsets[task]], op->host, op->out.bytes());
  }
}

void ReplayCache::deliver_downloads(const Schedule& schedule) {
  const std::vector<int64_t> offsets = host_offsets(schedule.program);
  for (size_t task = 0; task + 1 < offsets.size(); ++task) {
    if (const auto* op = std::get_if<Download>(&schedule.program.tasks()[task].operation))
      std::memcpy(op->host, &capturer_->host_memory()[offsets[task]], op->in.bytes());
  }
}

}  // namespace nmt
