#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "nmt/data/batches.h"
#include "nmt/model/config.h"
#include "nmt/model/step_settings.h"
#include "nmt/model/word_sampler.h"
#include "placement/plan.h"
#include "src/device/spec.h"

namespace nmt {

// The work that a plan must have room for.
struct Workload {
  ModelConfig model;

  // Training. Without an optimiser the job only scores and decodes, and holds no gradients.
  std::optional<Optimizer> optimizer;
  BatchShape typical_batch;               // what the plan is made fast for
  std::vector<BatchShape> worst_batches;  // bounds on the others; none if all are like that one
  std::shared_ptr<const WordSampler> sampler;  // for a sampled softmax
  std::optional<AllReduce> all_reduce;         // if the user chose
  Cluster cluster;
  Offload offload = Offload::kNone;

  // The longest pair that will be scored or translated, and the widest beam. There is always room
  // for one such sentence; the engine takes as many at once as the room allows.
  int longest_source = 0;  // 0: nothing will be
  int longest_target = 1;
  int beam_size = 1;
  int longest_output = 0;                 // of a search, if that may pass longest_target
  std::vector<ModelConfig> other_models;  // of an ensemble

  std::vector<ModelConfig> models() const {
    std::vector<ModelConfig> all = {model};
    all.insert(all.end(), other_models.begin(), other_models.end());
    return all;
  }

  void make_room(int source_length, int target_length, int beam = 1) {
    longest_source = std::max(longest_source, source_length);
    longest_target = std::max(longest_target, target_length);
    beam_size = std::max(beam_size, beam);
  }

  int longest_sentence() const {
    int longest = std::max(
        {longest_source, longest_target, typical_batch.source_length, typical_batch.target_length});
    for (const BatchShape& shape : worst_batches)
      longest = std::max({longest, shape.source_length, shape.target_length});
    return longest;
  }

  Workload with_batch_scaled(double factor) const {
    Workload scaled = *this;
    const auto scale = [&](BatchShape& shape) {
      shape.sentences = std::max(1, static_cast<int>(std::ceil(shape.sentences * factor - 1e-6)));
    };
    scale(scaled.typical_batch);
    std::ranges::for_each(scaled.worst_batches, scale);
    return scaled;
  }
};

}  // namespace nmt
