// Schedules as graphs. Devices that wait for each other share a graph. Collectives stay outside,
// since NCCL can deadlock in one, as do the host's update and its copies. They cut a schedule into
// several graphs.
#pragma once

#include <functional>

#include "src/program/schedule.h"

namespace nmt {

// A schedule whose items are graphs and the tasks outside them, in the order in which they are
// issued.
struct Replay {
  std::vector<int> tasks;                      // the task, or one of the graph's origin
  std::vector<std::unique_ptr<Graph>> graphs;  // null for a task
  std::vector<std::vector<int>> waits;         // for items of other streams
};

class ReplayCache {
 public:
  using StreamOf = std::function<Stream&(const Task&)>;

  // Graphs take at most `budget` bytes of each device. The first shapes to come twice get them.
  ReplayCache(std::unique_ptr<GraphCapturer> capturer, int64_t budget)
      : capturer_(std::move(capturer)), budget_(budget) {}

  // The schedule is from a ScheduleCache and has its addresses. It is captured when it comes a
  // second time, by when libraries have loaded their code. Null if it must run plainly.
  const Replay* find(const Schedule& schedule, const StreamOf& stream_of);

  // Move a replayed schedule's values between its own host memory and the graphs'.
  void stage_uploads(const Schedule& schedule);
  void deliver_downloads(const Schedule& schedule);

 private:
  void forget_if_moved(const Schedule& schedule);
  bool take_room(const Schedule& schedule);
  Replay capture(const Schedule& schedule, const StreamOf& stream_of);

  std::unique_ptr<GraphCapturer> capturer_;
  int64_t budget_;
  std::map<const Device*, int64_t> bytes_;
  std::map<const Device*, const std::byte*> workspaces_;  // that the graphs point into
  std::set<uint64_t> seen_;
  std::map<uint64_t, Replay> replays_;
};

}  // namespace nmt
