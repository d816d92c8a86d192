// Runs schedules, with a host thread for each stream.
#pragma once

#include <atomic>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "src/program/replay.h"

namespace nmt {

class Worker;

// The devices on which it has run anything must outlive it.
class Executor {
 public:
  // Work that makes no progress for so long ends the whole job, since it cannot be cancelled.
  explicit Executor(double stall_seconds = INFINITY);
  ~Executor();

  Schedule schedule(Program program) { return schedules_.schedule(std::move(program)); }

  // Grows the workspaces if need be, starts the work and returns at once. The schedule must stay
  // where it is until `finish`, and nothing else may be launched or allocated before then.
  void launch(Schedule& schedule, bool timed = false);

  // Lets `replay` keep graphs in so many bytes of each device, if the back end has graphs.
  void allow_graphs(Backend& backend, int64_t bytes);
  // As `launch`, for a result of `schedule`, but from graphs once its shape has come before.
  // Returns whether it is.
  bool replay(Schedule& schedule);

  // Waits for the launched work and throws its first failure. Returns the measured timeline of a
  // timed launch.
  Timeline finish();

  // Schedules and runs a program. Keep the result for as long as its downloads are read.
  Schedule run(Program program);

  // Calls `work`, which runs programs, on the thread of a CPU device's stream, while this thread
  // watches for stalls. That spares each program two hand-overs, which take as long as a small one.
  void call_on(Device& cpu, const std::function<void()>& work);

  // While this points to a signal that is not 0, work ends at its next task, with Interrupted. Only
  // for programs that have no collectives and change no weights.
  void interrupt_on(const std::atomic<int>* signal) { interruption_ = signal; }

 private:
  class Launch;

  Worker& worker_of(Device& device, Lane lane);
  void start(const Schedule& schedule, const Replay* replay, bool timed);
  void join(Worker& worker);

  double stall_seconds_;
  const std::atomic<int>* interruption_ = nullptr;
  std::map<std::pair<int, Lane>, std::unique_ptr<Worker>> workers_;  // by device; made on first use
  Worker* host_ = nullptr;                                           // of the latest call_on
  std::atomic<int64_t> tasks_issued_ = 0;
  ScheduleCache schedules_;
  std::optional<ReplayCache> graphs_;
  const Schedule* replayed_ = nullptr;  // while it runs
  std::unique_ptr<Launch> launch_;
  std::mutex launch_mutex_;  // against the thread that watches
};

}  // namespace nmt
