#pragma once

#include <csignal>
#include <map>
#include <memory>

#include "nmt/plan.h"

namespace nmt {

// One line of metrics.jsonl.
struct Metrics {
  std::string event;  // "train", "valid" or "valid_set"
  int64_t step = 0;
  std::map<std::string, double> values;
  std::string set;  // the name of a "valid_set"
};

struct TrainCallbacks {
  std::function<void()> on_start;  // before the first step, in every process
  // In the first process. If it throws, the run is saved and train() throws the same.
  std::function<void(const Metrics&)> on_metrics;
};

struct TrainResult {
  enum class Reason : uint8_t { kFinished, kTimeLimit, kStopped };

  Reason reason = Reason::kFinished;
  int64_t step = 0;
  int signal = 0;  // that stopped it
};

class CallThread;

// Under an MPI launcher, every process makes the same one call, and a failure ends all of them.
class Trainer {
 public:
  explicit Trainer(const TrainConfig& config, Logger logger = {});

  // Starts a run in output_dir, or continues the one that is there. It is saved on return.
  TrainResult train(const TrainCallbacks& callbacks = {});
  // Checks the data and plans the run, and writes nothing. Only the first process gets a result.
  PlanResult dry_run() const;
  // Has train() save and return after the current step. Safe in a signal handler or another thread.
  void request_stop(int signal = SIGINT) noexcept;

 private:
  TrainConfig config_;
  std::shared_ptr<CallThread> thread_;
};

}  // namespace nmt
