// The decoder's passes over one micro-batch, or over one step of a search, up to the softmax.
#pragma once

#include "nmt/model/replica.h"

namespace nmt {

class Decoder {
 public:
  // `inputs` is [T * B]. `initial` has each layer's state, or is empty at the sentences' start.
  Decoder(Program& program, const Replica& replica, const std::vector<int32_t>& inputs,
          const Sequences& sequences, AttentionLayer& attention, DropoutSite dropout,
          const std::vector<RecurrentState>& initial = {});

  // Returns [the chunk's real tokens, E].
  Tensor forward(int chunk);
  // Follows that chunk's forward pass directly. The recurrent layers must wait for the last chunk.
  void output_backward(int chunk, const Tensor& d_tokens);
  void recurrent_backward();

  const std::vector<RecurrentLayer>& layers() const { return layers_; }
  EmbeddingLayer& embedding() { return embedding_; }

 private:
  Program& program_;
  AttentionLayer& attention_;
  EmbeddingLayer embedding_;
  std::vector<RecurrentLayer> layers_;
  OutputLayer output_;
  std::vector<Parts> d_output_inputs_;  // by chunk: of the top layer's output and of the context
};

}  // namespace nmt
