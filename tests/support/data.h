#pragma once

#include "nmt/data/training_data.h"

namespace nmt {

inline const TokenizerSettings kWords{{TokenizerKind::kWhitespace}, {TokenizerKind::kWhitespace}};
inline const TokenizerSettings kCharacters{{TokenizerKind::kChar}, {TokenizerKind::kChar}};

inline TrainingData prepare_data(const DataOptions& options,
                                 std::optional<Tokenizer> tokenizer = {}) {
  DataFiles files(options);
  return prepare_data(files, options, std::move(tokenizer));
}

inline TrainingText text_of(const std::vector<TextPair>& pairs, uint64_t bytes = 0) {
  return {.bytes = bytes, .for_each = [pairs](const PairVisitor& visit) {
            for (const TextPair& pair : pairs) visit(pair.source, pair.target);
          }};
}

}  // namespace nmt
