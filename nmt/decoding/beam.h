// The bookkeeping of one sentence's search or samples.
#pragma once

#include "nmt/decoding/search.h"
#include "nmt/model/decoding.h"

namespace nmt {

class Beam {
 public:
  // `key` is the randomness of its samples.
  Beam(const SearchOptions& options, int vocabulary, size_t source_length, uint64_t key,
       Ids prefix = {});

  // Appends the open hypotheses, if there are any, as the next step's rows.
  void add_rows(int32_t sentence, DecodingRows& rows);

  // Extends them by what that step chose. The beam shrinks by each that ends.
  void advance(int32_t sentence, const Decoding& decoding);

  std::vector<Hypothesis> ranked() &&;

 private:
  struct Open {
    Ids ids;
    std::vector<float> token_scores;
    double log_probability = 0;
    int32_t row = -1;             // in the latest step; until it has one of its own, its parent's
    int32_t attention_step = -1;  // its latest
    uint64_t key = 0;             // of a sample
  };

  // One step's attention. Hypotheses share those of their common beginning.
  struct AttentionStep {
    int32_t previous;
    std::vector<float> weights;
  };

  struct Extension {
    double log_probability;
    const Open* open;
    int32_t token;
    float token_score;
  };

  Ids blocked_after(const Ids& ids) const;
  void keep_best(std::vector<Extension>& extensions) const;
  Hypothesis finish(Open open) const;

  const SearchOptions& options_;
  int vocabulary_;
  size_t source_length_;
  Ids prefix_;
  int64_t longest_;  // without </s>
  std::vector<Open> open_;
  std::vector<Hypothesis> ended_;
  std::vector<AttentionStep> attention_steps_;
};

}  // namespace nmt
