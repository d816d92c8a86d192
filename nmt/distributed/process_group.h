// How a job starts under a launcher. The leader runs it as it would alone, and the workers lend it
// their devices.
#pragma once

#include "nmt/config/option_table.h"
#include "nmt/planning/planning.h"
#include "nmt/trainer.h"
#include "src/base/context.h"
#include "src/mpi/processes.h"

namespace nmt {

class Message;
enum class Request : uint8_t;

// As thread.call(work), for work that runs a ProcessGroup: a stall in one of several processes ends
// them all.
auto call_in_job(CallThread& thread, auto work) try {
  return thread.call(std::move(work));
} catch (const Stalled&) {
  if (mpi::has_others()) mpi::abandon_job(std::current_exception());
  throw;
}

struct ProcessGroup {
  const DeviceConfig& config;
  mutable std::function<void()> on_start;  // once this process's engine is open
  mpi::Membership membership;

  // Calls `lead` in the leader, and returns its result in every process. Processes whose options or
  // files differ are refused, and a failure in any ends all.
  TrainResult run(const OptionTable& options, const std::function<TrainResult()>& lead);

  // Has every process make its devices ready. Returns the leader's, with the least memory that any
  // has in their places. Throws InputError if the processes' devices are not alike.
  std::vector<DeviceSpec> find_devices() const;

  // Has every process try the placement by itself. Returns the slowest time, all the results, and
  // the first failure.
  TrialResult try_placement(const Placement& placement) const;

  // What a worker does for Request::kTry, or from kOpenEngine to kCloseEngine.
  void serve(Request request, Message& opening, std::vector<DeviceSpec> devices) const;
};

}  // namespace nmt
