// Choosing the tokens that follow some hypotheses. Only the chosen ones come to the host.
#pragma once

#include <span>

#include "layers/softmax.h"
#include "nmt/model/sampling.h"
#include "nmt/text/ids.h"

namespace nmt {

// The hypotheses that one step extends, in order of sentence.
struct DecodingRows {
  std::vector<int32_t> tokens;     // each one's latest
  std::vector<int32_t> sentences;  // whose it is
  std::vector<int32_t> parents;    // its row in the step before; empty at the first step
  std::vector<Ids> blocked;        // the tokens that may not follow it
  std::vector<int32_t> forced;     // the only one that may, or -1
  std::vector<double> log_probabilities;
  std::vector<uint64_t> keys;  // the randomness of its draw
};

// A token that a step chose to follow a row.
struct Choice {
  int32_t row = 0;
  int32_t token = 0;
  float log_probability = 0;  // of the token alone
};

class Selection {
 public:
  Selection(int sentences, int beam_size) : sentences_(sentences), beam_size_(beam_size) {}

  // Chooses each sentence's `beam_size` likeliest extensions or, with sampling, one for each row.
  void record(Program& program, std::span<const SoftmaxInput> models, const DecodingRows& rows,
              const Sampling& sampling);

  // Once that has run. A beam's choices are in no order, and those that are left over, or blocked,
  // have a log-probability of -infinity.
  std::vector<Choice> choices(int sentence) const;

 private:
  Choices record_choices(Program& program, std::span<const SoftmaxInput> models,
                         const DecodingRows& rows, const Sampling& sampling);

  int sentences_;
  int beam_size_;
  std::vector<int32_t> first_choices_;  // by sentence, then the end
  std::span<const int32_t> rows_, tokens_;
  std::span<const float> log_probabilities_;
};

// The width of a table of blocked tokens: a power of two, so that it seldom changes between steps.
size_t blocked_columns(size_t longest);

}  // namespace nmt
