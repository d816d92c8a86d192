// The encoder's passes over one micro-batch. Chunks are recorded before layers, so that a layer's
// first steps are more urgent than the later steps of the layer below.
#pragma once

#include <span>

#include "nmt/model/replica.h"
#include "nmt/text/ids.h"

namespace nmt {

class Encoder {
 public:
  // Records the forward pass, which ends in the attention's memory.
  Encoder(Program& program, const Replica& replica, const std::vector<const Ids*>& sources,
          Sequences sequences, DropoutSite dropout);
  Encoder(const Encoder&) = delete;  // The layers refer to sequences_.

  void backward();

  AttentionLayer& attention() { return attention_; }
  EmbeddingLayer& embedding() { return embedding_; }

 private:
  std::optional<NormLayer> make_joint_norm(Program& program, const Replica& replica);
  std::vector<RecurrentLayer> make_stack(Program& program,
                                         const std::vector<RecurrentWeights>& stack, size_t top,
                                         DropoutSite dropout);

  Sequences sequences_;
  EmbeddingLayer embedding_;
  AttentionLayer attention_;
  std::optional<NormLayer> joint_norm_;  // over both directions of the first layer
  // The reverse stack may be lower, or empty. Its output joins the other's at its own height.
  std::vector<RecurrentLayer> reverse_, ahead_;
  std::unique_ptr<BothDirections> both_;  // if it can, it stands in for the first of each
};

// The sentences' ids as [T * B], each moved `delay` steps later behind <s> and cut to its length.
std::vector<int32_t> time_major(const std::vector<const Ids*>& sentences,
                                const Sequences& sequences, int delay = 0);

std::vector<int32_t> lengths_of(const std::vector<const Ids*>& sentences);

}  // namespace nmt
