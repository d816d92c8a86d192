// The training loop.
#pragma once

#include "nmt/checkpoint/run_folder.h"
#include "nmt/distributed/distributed_engine.h"
#include "nmt/planning/calibration.h"
#include "nmt/trainer.h"
#include "nmt/training/metrics_log.h"
#include "nmt/training/run.h"
#include "nmt/training/validation.h"
#include "src/base/progress.h"

namespace nmt {

class TrainingLoop {
 public:
  // The time limit counts from `started`.
  TrainingLoop(Run& run, Batcher& batcher, DistributedEngine& engine, RunFolder& folder,
               Clock::time_point started, std::function<void(const Metrics&)> on_metrics);

  // A single process that runs out of memory between steps saves before it throws.
  TrainResult train();

 private:
  struct Step {
    Batch batch;
    StepSettings settings;
    DataPosition position;  // after this step
    PreparedStep prepared;

    bool ends_epoch() const { return position.index == 0; }
  };

  struct Timer {
    Period period;
    Clock::time_point since = Clock::now();

    bool due(const Step& step) const;
  };

  // Since the last line of the log. Validation and saving do not count.
  struct Throughput {
    double seconds = 0;
    int64_t source_tokens = 0;
    int64_t target_tokens = 0;
    int64_t steps = 0, replays = 0;
  };

  TrainResult run_to_end();
  Step prepare(int64_t number, DataPosition position);
  void take_step();
  void count(const Step& step, const StepResult& result);
  void log(const Step& step, const StepResult& result);
  double guessing_loss() const;
  bool is_diverged(double loss) const;
  void warn_of_divergence(double loss);
  void draw(const Step& step, const StepResult& result) const;
  void draw_curves();
  void record(const char* event, const MetricsLog::Fields& fields, const std::string& set = {});
  void validate();
  void report(const Validation& result, bool gain);
  bool weights_have_diverged();
  void save_unless_diverged();
  void save_or_throw();
  void save();
  void report_end() const;

  Run& run_;
  Progress& progress_;
  Batcher& batcher_;
  DistributedEngine& engine_;
  RunFolder& folder_;
  MetricsLog metrics_;
  const std::function<void(const Metrics&)> on_metrics_;

  const Clock::time_point started_;
  const Clock::time_point first_step_time_ = Clock::now();
  const int64_t steps_before_;
  const int64_t last_step_;
  int64_t saved_step_ = steps_before_;
  ProgressBar bar_{"training", static_cast<double>(last_step_), static_cast<double>(steps_before_)};

  std::optional<Step> next_;
  Timer log_timer_;
  Timer valid_timer_;
  Timer save_timer_;
  Throughput throughput_;
  StepTimes step_times_;
  std::optional<Clock::time_point> drawn_;  // the curves
  bool step_under_way_ = false;             // The weights may be ahead of `progress_`.
  bool save_due_ = false;
  bool unsaved_ = false;
  bool updated_ = false;       // The weights, since they were loaded or saved.
  bool diverged_ = false;      // At a save, and until they do better than guessing at another.
  bool log_diverged_ = false;  // At its latest line, for when the weights cannot be scored.
  bool warned_of_divergence_ = false;
};

}  // namespace nmt
