// A model, or an ensemble, on one process's devices, ready to train, score and decode. Callers see
// no trace of the placement.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "nmt/model/loss_scale.h"
#include "nmt/model/model.h"
#include "nmt/model/training_step.h"
#include "nmt/planning/planning.h"
#include "src/program/executor.h"

namespace nmt {

struct StepResult {
  double loss_sum = 0;       // with label smoothing, over all target tokens
  double gradient_norm = 0;  // before clipping; if it is not finite, no device updated its weights
  int64_t source_tokens = 0;
  int64_t target_tokens = 0;
  int overflows = 0;  // of fp16; after each the step was taken again with half the loss scale
  bool replayed = false;
  Timeline timeline;  // of a timed step
};

// A training step that is recorded and scheduled, but has not run.
struct PreparedStep {
  Batch batch;
  StepSettings settings;
  BatchPlace place;
  float loss_scale = 1;
  bool timed = false;
  bool replayed = false;  // as graphs, when it last started
  StepOutputs outputs;
  std::unique_ptr<Schedule> schedule;
};

// The most that CUDA graphs may take of each GPU, beside its pool: never what the plan needs.
int64_t graph_bytes(const Placement& placement);

class Engine {
 public:
  // Without `allow_growth`, or with graphs, the planned peak is taken at once. The weights start
  // undefined and the optimiser's state at zero.
  explicit Engine(Placement placement, bool allow_growth = true);

  void initialize(uint64_t seed);

  // Elements `first` onward of one of model_tensors(), in row-major order, so that a checkpoint can
  // be streamed a slice at a time.
  void read(const std::string& name, ParameterState state, int64_t first, std::span<float> values);
  void write(const std::string& name, ParameterState state, int64_t first,
             std::span<const float> values);

  // Fills all the weights of one of the models, packed or not, from such elements.
  using ReadWeights = std::function<void(const std::string& name, int64_t first, std::span<float>)>;
  void load(size_t member, const ReadWeights& read);

  // Plans memory for longer sentences or a wider beam, with the models where they are. Throws
  // OutOfMemory, and changes nothing, if that does not fit.
  void make_room(const Workload& needed);

  // Between `start` and `finish` the devices are at work, and only `prepare` may be called: the
  // next step is made ready while this one runs. `step` must live until `finish` returns.
  PreparedStep prepare(const Batch& batch, const StepSettings& settings, BatchPlace place = {});
  void start(PreparedStep& step, bool timed = false);
  StepResult finish(PreparedStep& step);

  // Only fp16 has one. Every process sees the same gradient norm, and so keeps the same scale.
  const std::optional<LossScale>& loss_scale() const { return loss_scale_; }
  void set_loss_scale(const LossScale& scale) {
    if (loss_scale_) loss_scale_ = scale;
  }

  // The natural-log probability of each target, </s> included. The batch is taken at once if the
  // plan has room, so its pairs should be of similar lengths.
  std::vector<double> score(const Batch& batch);

  // Each device's busy share in a timed step, and its peak memory, on one line.
  std::string describe_load(const PreparedStep& step, const StepResult& result) const;

  const Placement& placement() const { return placement_; }
  const Devices& devices() const { return devices_; }  // those that the plan uses, then any host
  const Ensemble& models() const { return models_; }
  const Model& model() const { return models_.front(); }
  const Exchanges& exchanges() const { return exchanges_; }
  Executor& executor() { return executor_; }

  // What the plan leaves on a device beyond the memory that is allocated now.
  int64_t spare_bytes(Device& device) const;
  // Gives the workspaces back, unless they are reserved.
  void reset_workspaces();

 private:
  Exchanges open_usable_exchanges();
  void reserve_planned_memory();
  void write(const Model& model, const std::string& name, ParameterState state, int64_t first,
             std::span<const float> values);
  void load(const PackedShard& shard, const ReadWeights& read);
  float loss_factor() const { return loss_scale_ ? loss_scale_->value : 1; }
  void record(PreparedStep& step);
  StepResult collect(const PreparedStep& step);
  bool within_plan(const Schedule& schedule) const;

  Placement placement_;
  Devices devices_;
  Exchanges exchanges_;
  Ensemble models_;
  bool reserves_;
  std::optional<LossScale> loss_scale_;
  Executor executor_;
};

}  // namespace nmt
