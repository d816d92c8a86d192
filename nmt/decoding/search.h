// Beam search and sampling.
#pragma once

#include <span>
#include <vector>

#include "nmt/config.h"
#include "nmt/document/profile.h"
#include "nmt/model/sampling.h"
#include "nmt/text/ids.h"

namespace nmt {

struct DeviceSpec;
class Engine;

struct SearchOptions {
  int beam_size = 5;          // or, with sampling, the samples to draw
  double length_penalty = 1;  // hypotheses rank by log-probability / length^this
  int max_output_length = 0;  // without </s>; 0: as `lengths` suggest
  int batch_size = 0;       // sentences decoded together, if memory allows; 0: as suits the device
  int min_length = 0;       // without </s>
  int no_repeat_ngram = 0;  // no run of so many tokens comes twice; 0: any may
  Sampling sampling;
  bool attention = false;  // whether hypotheses record it
  TrainingLengths lengths;

  // Neither length counts </s>.
  int longest_output(int source_length) const;
  int batch_size_on(const DeviceSpec& device) const;
};

// Without sampling. Throws InputError if the options contradict each other or the tokenizer.
SearchOptions search_options(const SearchConfig& config, const TokenizerSettings& tokenizer,
                             const TrainingLengths& lengths);

struct Hypothesis {
  Ids ids;                                    // ends in </s>
  double log_probability = 0;                 // as Engine::score gives it
  double score = 0;                           // after the length penalty
  std::vector<std::vector<float>> attention;  // [ids, the source's ids], if asked for
  std::vector<float> token_scores;            // each id's log-probability
  bool truncated = false;                     // by the limit on its length
};

// For each source, in the order given, up to beam_size hypotheses with the best first. The sources
// may be many; they are batched by length. A source's samples depend on the seed, its ids and its
// entry in `numbers` (by default its place), so that a repeated source is answered afresh. Its
// hypotheses start with its entry in `prefixes`, if there are any, which no limit cuts.
std::vector<std::vector<Hypothesis>> search(Engine& engine, std::span<const Ids> sources,
                                            const SearchOptions& options,
                                            std::span<const int64_t> numbers = {},
                                            std::span<const Ids> prefixes = {});

}  // namespace nmt
