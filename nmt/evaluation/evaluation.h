// Scores translations against their references, with notes on whatever would make that misleading.
#pragma once

#include "nmt/config/option_table.h"
#include "nmt/io/test_set.h"

namespace nmt {

struct EvaluationConfig {
  Option<std::string> bpe_marker;
  Option<BleuTokenizer> bleu_tokenizer = Default{BleuTokenizer::k13a};
  Option<bool> lowercase = Default{false};
};

OptionTable options_of(EvaluationConfig& config);

struct Evaluation {
  std::string text, json;  // as `evaluate` prints them
};

// Each of the references has a line for each hypothesis. Throws InputError.
Evaluation evaluate(const EvaluationConfig& config, Sentences hypotheses,
                    std::vector<Sentences> references, std::optional<Sentences> baseline);

}  // namespace nmt
