// The recurrent part of a layer: from its input, after dropout, to its output.
#pragma once

#include <memory>

#include "layers/linear.h"
#include "layers/sequences.h"

namespace nmt {

// All the gates of U of a layer's H units. A layer that is not divided has one shard.
struct RecurrentShard {
  Parameter weight_ih;    // [GU, input]
  Parameter weight_hh;    // [GU, H]
  Parameter bias;         // [1, GU]
  Parameter bias_hn;      // [1, U] of a cell that splits its last gate
  Parameter for_library;  // [1, n] all of them, if they lie as the device's LstmLibrary wants
  Range units;

  Device& device() const { return weight_hh.device(); }
};

struct RecurrentWeights {
  const char* name = "";
  AnyCell cell;
  std::vector<RecurrentShard> shards;
  bool reverse = false;
  bool residual = false;
  bool normalized = false;  // by itself

  Device& device() const { return shards.front().device(); }  // of the input and the output
  int64_t inputs() const { return shards.front().weight_ih.value.cols; }
  int64_t units() const { return shards.back().units.end; }
};

struct ShardState {
  Tensor hidden;  // [B, H]
  Tensor cell;    // [B, U] in fp32
};

using RecurrentState = std::vector<ShardState>;  // empty for the zero state

// Padding must leave no trace: a reversed sentence starts from the zero state at its own end, and
// no gradient passes from there through the padding to the weights. Outputs at padding are finite
// but mean nothing, and the caller gives them zero gradients.
class Recurrence {
 public:
  virtual ~Recurrence() = default;
  // Chunks come in the order of the recurrence, once their input is there. Returns [steps * B, H].
  virtual Tensor forward(int chunk) = 0;
  // Chunks come in the opposite order. Makes the input's gradient a term of `d_input`. The last
  // chunk also records the weights' gradients.
  virtual void backward(int chunk, const Tensor& d_hidden, const Tensor& d_input) = 0;
  // The state after time step `time`; outside the sequence, the initial one.
  virtual RecurrentState state_at(int64_t time) const = 0;
};

// `input` is [T * B, input]. `output` is [T * B, H]: where the result is wanted, and where it is
// put if that is possible.
//
// This one serves every device and every case.
std::unique_ptr<Recurrence> fused_recurrence(Program& program, const RecurrentWeights& weights,
                                             const Sequences& sequences, const Tensor& input,
                                             const Tensor& output, const RecurrentState& initial);

// The two directions of a layer over one input, with each step's launches shared.
class BothDirections {
 public:
  virtual ~BothDirections() = default;
  virtual Parts forward() = 0;  // [T * B, H] each: ahead, then in reverse
  virtual void backward(const Parts& d_hidden, const Tensor& d_input) = 0;
};

// Null unless the weights share a buffer, the reverse ones first, and there is one chunk.
std::unique_ptr<BothDirections> both_directions(Program& program, const RecurrentWeights& ahead,
                                                const RecurrentWeights& reverse,
                                                const Sequences& sequences, const Tensor& input);

// By the device's LstmLibrary: for one shard and one chunk, whose states nobody asks for.
std::unique_ptr<Recurrence> library_lstm(Program& program, const RecurrentWeights& weights,
                                         const Sequences& sequences, const Tensor& input,
                                         const Tensor& output);

}  // namespace nmt
