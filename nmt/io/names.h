// How options and checkpoints spell each choice, in the order of its enumerators.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nmt/io/unicode.h"
#include "src/device/spec.h"

namespace nmt {

constexpr std::string_view names(AttentionKind) { return "additive|general|dot"; }
constexpr std::string_view names(BatchType) { return "sentences|tokens"; }
constexpr std::string_view names(BestMetric) {
  return "auto|perplexity|bleu|chrf|accuracy|wer|cer";
}
constexpr std::string_view names(BleuTokenizer) { return "13a|intl|char|none|zh"; }
constexpr std::string_view names(CellKind) { return "lstm|gru"; }
constexpr std::string_view names(DecoderKind) { return "gnmt|input-feeding"; }
constexpr std::string_view names(EncoderKind) { return "gnmt|unidirectional|bidirectional"; }
constexpr std::string_view names(LossNormalization) { return "tokens|sentences"; }
constexpr std::string_view names(LstmKernel) { return "auto|cudnn|fused"; }
constexpr std::string_view names(NamedFormat) { return "auto|text|tsv|csv|json|xml|parlai"; }
constexpr std::string_view names(NormKind) { return "rms|none"; }
constexpr std::string_view names(Normalization) { return "nfc|nfkc|none|nfd"; }
constexpr std::string_view names(Offload) { return "auto|optimizer|none"; }
constexpr std::string_view names(Optimizer) { return "adam|sgd"; }
constexpr std::string_view names(Precision) { return "fp32|tf32|bf16|fp16|int8"; }
constexpr std::string_view names(RateDecay) { return "constant|linear|inverse-sqrt|halving"; }
constexpr std::string_view names(SplitSentences) { return "auto|true|false"; }
constexpr std::string_view names(TokenizerKind) { return "auto|sentencepiece|whitespace|char"; }
constexpr std::string_view names(Tying) { return "none|target|all"; }

template <class Enum>
std::string name_of(Enum value) {
  return std::string(split_words(names(value), "|").at(static_cast<size_t>(value)));
}

template <class Enum>
std::optional<Enum> from_name(std::string_view name) {
  const std::vector<std::string_view> all = split_words(names(Enum{}), "|");
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace nmt
