#include "src/program/schedule.h"

#include <map>

#include "src/base/errors.h"
#include "src/program/fingerprint.h"
#include "src/program/memory_layout.h"
#include "src/program/ordering.h"

namespace nmt {
namespace {

// Keeps only the dependencies that a stream's own order and its earlier waits do not imply.
std::vector<std::vector<int>> find_waits(const std::deque<Task>& tasks,
                                         const std::vector<int>& order, Dependencies dependencies) {
  std::vector<int> position(tasks.size());
  for (int i = 0; i < std::ssize(order); ++i) position[order[i]] = i;

  std::map<std::pair<int, int>, int> awaited;  // {stream, other stream}: positions below this
  for (const int task : order) {
    std::vector<int>& waits = dependencies[task];
    std::sort(waits.begin(), waits.end(), [&](int a, int b) { return position[a] > position[b]; });
    std::erase_if(waits, [&](int other) {
      if (tasks[other].stream() == tasks[task].stream()) return true;
      int& reached = awaited[{tasks[task].stream(), tasks[other].stream()}];
      if (position[other] < reached) return true;
      reached = position[other] + 1;
      return false;
    });
  }
  return dependencies;
}

}  // namespace

Schedule::Schedule(Program recorded) : program(std::move(recorded)) {
  Dependencies dependencies = find_dependencies(program);
  Ordering ordering = simulate(program, dependencies);
  if (ordering.order.size() != program.tasks().size()) {
    throw Error("a program cannot be scheduled: one of its micro-batches depends on a later one");
  }
  MemoryLayout layout = lay_out_memory(program, ordering, dependencies);
  waits = find_waits(program.tasks(), ordering.order, std::move(dependencies));
  order = std::move(ordering.order);
  predicted = std::move(ordering.timeline);
  offsets = std::move(layout.offsets);
  workspaces = std::move(layout.workspace_bytes);
}

int64_t Schedule::workspace_bytes(const Device& device) const {
  return device.index() < std::ssize(workspaces) ? workspaces[device.index()] : 0;
}

Schedule ScheduleCache::schedule(Program program) {
  constexpr size_t kMostTasks = 1 << 17;  // for each device
  const uint64_t key = fingerprint(program);
  const auto known = known_.find(key);
  Schedule schedule = known == known_.end() ? Schedule(std::move(program))
                                            : Schedule(std::move(program), known->second);
  schedule.key = key;
  if (known != known_.end()) return schedule;
  if (tasks_ > kMostTasks * schedule.workspaces.size()) *this = {};
  tasks_ += schedule.order.size();
  known_.emplace(key, schedule);
  return schedule;
}

double duration(const Timeline& timeline) {
  double end = 0;
  for (const Interval& interval : timeline) end = std::max(end, interval.end);
  return end;
}

double busy_share(const Program& program, const Timeline& timeline, const Device& device) {
  double busy = 0;
  for (size_t i = 0; i < timeline.size(); ++i) {
    const Task& task = program.tasks()[i];
    if (task.device == &device && task.lane == Lane::kCompute) {
      busy += timeline[i].end - timeline[i].start;
    }
  }
  return busy > 0 ? busy / duration(timeline) : 0;
}

}  // namespace nmt
