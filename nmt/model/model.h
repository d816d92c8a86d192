// The model's parameters on a job's devices.
#pragma once

#include "nmt/model/replica.h"

namespace nmt {

class Model {
 public:
  // Takes its memory from the devices' pools, and leaves it undefined. It holds the plan's first
  // `held_replicas`: a planner needs only one to time a plan whose exchange is a collective.
  Model(ModelSpec spec, const Devices& devices, int held_replicas);
  Model(const Model&) = delete;  // The replicas refer to spec_.

  const ModelConfig& config() const { return spec_.config; }
  const Plan& plan() const { return spec_.plan; }
  std::optional<Optimizer> optimizer() const { return spec_.optimizer; }
  const std::deque<Replica>& replicas() const { return replicas_; }

  // Whether a tensor's exact weights are fp32 ones beside those that products read. Like the
  // optimiser's state, they are divided among the replicas.
  bool has_master_weights(const std::string& tensor) const {
    return static_cast<bool>(replicas_.front().tensors.at(tensor).front().bucket->master.tensor());
  }

  void record_zeroing(Program& program) const;
  void record_initialization(Program& program, uint64_t seed) const;

  // Where some of a stored tensor's elements lie.
  struct Slice {
    Tensor memory;  // [1, elements]; weights may be in 16 bits
    Range elements;
    bool is_copy = false;  // of master weights, or of those that an earlier replica holds
  };

  std::vector<Slice> locate(const std::string& tensor, ParameterState state, Range elements) const;

 private:
  ModelSpec spec_;
  std::deque<Replica> replicas_;
};

// Models with one tokenizer and one plan that predict together: a token's probability is the mean
// of theirs. A model by itself is an ensemble of one.
using Ensemble = std::deque<Model>;

}  // namespace nmt
