// One copy of the model's parameters, spread over a group of devices as the plan says.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "layers/attention.h"
#include "layers/embedding.h"
#include "layers/output.h"
#include "layers/recurrent.h"
#include "layers/softmax.h"
#include "nmt/model/config.h"
#include "nmt/model/optimizer.h"
#include "placement/plan.h"
#include "src/exchange/route.h"

namespace nmt {

// The parameters of one layer on one device, end to end: the unit that is exchanged and updated.
// Any that are frozen have a bucket of their own, without gradients or slots.
struct Bucket {
  std::string layer;
  int position = 0;               // of its device in the group
  Allocation weights;             // [1, n] in the device's storage type
  Allocation gradients;           // [1, n]
  Range owned;                    // the elements that this replica updates
  Allocation master;              // [1, owned] the weights in fp32, if the job trains in 16 bits
  std::vector<Allocation> slots;  // [1, owned] each: the optimiser's state

  Device& device() const { return weights.tensor().device(); }
  bool trained() const { return static_cast<bool>(gradients.tensor()); }
};

// A tensor, or a shard's rows of it.
struct TensorShard {
  const Bucket* bucket = nullptr;
  Parameter parameter;
  std::vector<Range> runs;  // of the whole tensor's elements in row-major order, end to end
};

class Replica {
 public:
  Replica(const ModelConfig& config, const Plan& plan, const Devices& devices, int replica,
          int process, const Route& route, std::optional<Optimizer> optimizer);

  int index;   // among this process's replicas
  int number;  // among all the job's
  bool input_feeding;
  std::vector<Device*> group;
  std::deque<Bucket> buckets;                               // in the order of the forward pass
  std::map<std::string, std::vector<TensorShard>> tensors;  // by tensor, in the order of the shards

  // The same memory, as the layers see it.
  EmbeddingWeights source_embedding{"source_embedding"}, target_embedding{"target_embedding"};
  std::vector<RecurrentWeights> encoder_reverse, encoder, decoder;
  AttentionWeights attention;
  OutputWeights output;
  SoftmaxWeights softmax;

 private:
  // What all of a replica's buckets are made by.
  struct Recipe {
    const ModelConfig& config;
    const Plan& plan;
    const Route& route;
    std::optional<Optimizer> optimizer;
  };

  // Adds those words or units of a layer, or for a layer that has neither, all of it.
  void add_shard(const Recipe& recipe, const LayerInfo& layer, int position, Range part);
  const Bucket& add_bucket(const Recipe& recipe, const LayerInfo& layer, int position, bool frozen,
                           int64_t elements);
  // Hands the latest parameters to their layer.
  void bind(const Recipe& recipe, const LayerInfo& layer, Range part, const Parameter& packed);

  Allocation next_weights_;  // made with the latest bucket's, for the next
};

}  // namespace nmt
