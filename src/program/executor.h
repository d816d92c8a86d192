// Runs schedules, with a host thread for each stream.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "src/program/replay.h"

namespace nmt {

class StreamThread;

// The devices on which it has run anything must outlive it. Its tasks count as the progress of the
// current Context, which may interrupt them.
class Executor {
 public:
  Executor();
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

 private:
  class Launch;

  StreamThread& thread_of(Device& device, Lane lane);
  void start(const Schedule& schedule, const Replay* replay, bool timed, bool here = false);

  std::map<std::pair<int, Lane>, std::unique_ptr<StreamThread>>
      threads_;  // by device; made on first use
  ScheduleCache schedules_;
  std::optional<ReplayCache> graphs_;
  const Schedule* replayed_ = nullptr;  // while it runs
  std::unique_ptr<Launch> launch_;
};

}  // namespace nmt
