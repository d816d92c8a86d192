// Decoding a token at a time on one replica of each of an ensemble's models. The encoded sources
// and the decoder's state stay on the devices from one program to the next.
#pragma once

#include <functional>
#include <span>

#include "nmt/model/decoder.h"
#include "nmt/model/model.h"
#include "nmt/model/selection.h"

namespace nmt {

class Decoding {
 public:
  // Provides memory that outlives a program.
  using Allocate = std::function<Tensor(Device&, int64_t rows, int64_t cols, DataType)>;

  Decoding(const Ensemble& models, int replica, std::vector<const Ids*> sources, int beam_size,
           const Allocate& allocate);

  void record_encoding(Program& program);
  void record_step(Program& program, const DecodingRows& rows, const Sampling& sampling,
                   bool with_attention);

  // Once that step has run. The attention is the first model's, over the batch's longest source.
  std::vector<Choice> choices(int sentence) const { return selection_.choices(sentence); }
  std::span<const float> attention(int row) const;

 private:
  struct Member {
    const Replica& replica;
    EncodedSource encoded;
    DecoderState state;  // with sentences * beam rows
  };

  // Returns the softmax's input, [rows, E].
  Tensor record_decoder(Program& program, Member& member, const DecodingRows& rows,
                        bool with_attention);

  std::vector<const Ids*> sources_;
  int time_chunks_;
  std::vector<Member> members_;
  Selection selection_;

  // Of the latest step.
  size_t step_rows_ = 0;
  std::span<const float> attention_;
};

// The most memory, by device index, that decoding so many sentences of these lengths takes beyond
// the models' own, with any options. Nothing is allocated or run.
std::vector<int64_t> decoding_bytes(const Ensemble& models, int sentences, int source_length,
                                    int target_length, int beam_size);

}  // namespace nmt
