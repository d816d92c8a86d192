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
  const LayerInfo* layer = nullptr;
  int position = 0;      // of its device in the group
  Allocation weights;    // [1, n] in the device's storage type
  Allocation gradients;  // [1, n]
  Range owned;           // the elements that this replica updates
  Allocation master;     // [1, owned] the weights in fp32, for 16 bits or an update on the host
  std::vector<Allocation> slots;  // [1, owned] each: the optimiser's state
  bool offloaded = false;         // The last two lie on the host.

  Device& device() const { return weights.tensor().device(); }
  bool trained() const { return static_cast<bool>(gradients.tensor()); }
};

// Pinned memory through which one device's offloaded buckets pass, a piece at a time. The two
// halves of each take turns, so that the copies run beside the host's update.
struct HostBuffers {
  static constexpr int64_t kLargestPiece = 8 << 20;  // elements

  Allocation gradients, weights;  // [1, 2 pieces]; absent if the device has nothing to send
  Allocation squared_norm;
};

// A tensor, or a shard's rows of it.
struct TensorShard {
  const Bucket* bucket = nullptr;
  Parameter parameter;
  std::vector<Range> runs;  // of the whole tensor's elements in row-major order, end to end
};

// Some rows and columns of a tensor, in a layout that is not plain.
struct PackedShard {
  const TensorInfo* tensor = nullptr;
  std::vector<Range> runs;  // as a TensorShard's
  int64_t first_col = 0;
  Allocation memory;
  Tensor weight;
};

// What all of a model's replicas are made from.
struct ModelSpec {
  ModelConfig config;
  Plan plan;
  std::optional<Optimizer> optimizer;
  Route route;  // of the gradients, if it trains
  int process = 0;
  int member = 0;  // of an ensemble
};

class Replica {
 public:
  Replica(const ModelSpec& spec, const Devices& devices, int replica);

  int index;   // among this process's replicas
  int number;  // among all the job's
  bool input_feeding;
  bool joint_norm;
  std::vector<Device*> group;
  Device* host = nullptr;                                   // if the plan offloads
  std::vector<HostBuffers> host_buffers;                    // by position in the group
  std::deque<Bucket> buckets;                               // in the order of the forward pass
  std::map<std::string, std::vector<TensorShard>> tensors;  // by tensor, in the order of the shards
  std::vector<PackedShard> packed;  // A tensor that is only read so is not in a bucket.

  // The same memory, as the layers see it.
  EmbeddingWeights source_embedding{"source_embedding"}, target_embedding{"target_embedding"};
  std::vector<RecurrentWeights> encoder_reverse, encoder, decoder;
  AttentionWeights attention;
  OutputWeights output;
  SoftmaxWeights softmax;

 private:
  // Those words or units of a layer, or for a layer that has neither, all of it.
  struct Shard {
    const LayerInfo& layer;
    int position;  // of its device in the group
    Range part;
  };

  // Returns all its parameters as one, if they lie as the LSTM library wants them.
  Parameter add_buckets(const Shard& shard);
  const Bucket& add_bucket(const Shard& shard, bool frozen, int64_t elements);
  WeightLayout layout_for(TensorUse use) const;
  // Some columns, or all, of the shard's rows of a tensor.
  Parameter parameter_for(const Shard& shard, const TensorInfo& tensor, TensorUse use, Range cols);
  void add_shard(const Shard& shard);
  void add_host_buffers();

  const ModelSpec& spec_;
  const std::vector<LayerInfo> layers_;
  const TensorInfo* target_table_ = nullptr;
  Allocation next_weights_;  // made with the latest bucket's, for the next
};

}  // namespace nmt
