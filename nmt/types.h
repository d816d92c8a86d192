// The types that the library's configs are made of, and how it reports.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace nmt {

enum class LogLevel : uint8_t { kInfo, kWarning };
// Receives one Trainer's or Translator's lines, on the thread that called it.
using Logger = std::function<void(LogLevel, std::string_view)>;

// Receives the lines of all that have no Logger, from any thread. Without it they are dropped.
void set_log_handler(std::function<void(std::string_view)> handler);

// What kind of failure the library threw: 2 bad options or input, 3 out of memory, 1 any other.
int exit_status(const std::exception& error);

template <class T>
struct Default {
  T value;
};
template <class T>
Default(T) -> Default<T>;

// A config's member. One that is not assigned gives way to what a checkpoint or a model has saved.
template <class T>
class Option : public std::optional<T> {
 public:
  Option() = default;
  template <class U>
  Option(Default<U> fallback) : std::optional<T>(fallback.value), fallback_(fallback.value) {}
  Option(const Option&) = default;

  // It keeps its own default.
  Option& operator=(const Option& other) {
    std::optional<T>::operator=(other ? static_cast<const std::optional<T>&>(other) : fallback_);
    given_ = other.given();
    return *this;
  }
  template <class U = T>
    requires std::is_constructible_v<T, U> && (!std::is_base_of_v<Option, std::decay_t<U>>)
  Option& operator=(U&& value) {
    emplace(std::forward<U>(value));
    return *this;
  }
  template <class... Args>
  T& emplace(Args&&... args) {
    given_ = true;
    return std::optional<T>::emplace(std::forward<Args>(args)...);
  }

  // Whether it was assigned, or has come to differ from its default in any other way.
  bool given() const { return this->has_value() && (given_ || !(fallback_ == **this)); }
  void reset() {  // To the default, if there is one.
    std::optional<T>::operator=(fallback_);
    given_ = false;
  }

 private:
  std::optional<T> fallback_;
  bool given_ = false;
};

using Path = std::filesystem::path;
using Duration = std::chrono::duration<double>;

struct Bytes {
  Bytes(int64_t bytes = 0) : count(bytes) {}
  bool operator==(const Bytes&) const = default;

  int64_t count;
};

// Something is due when any of these has passed. Zero stands for never. An option takes only one.
struct Period {
  int64_t steps = 0;
  double seconds = 0;
  bool epoch = false;

  bool operator==(const Period&) const = default;
};

// The columns of a table that are joined into each side, from 1: {2, 4}, or {{1, 3}, {2}}.
struct Columns {
  Columns() = default;
  Columns(int source_column, int target_column) : source{source_column}, target{target_column} {}
  Columns(std::vector<int> source_columns, std::vector<int> target_columns)
      : source(std::move(source_columns)), target(std::move(target_columns)) {}

  bool operator==(const Columns&) const = default;

  std::vector<int> source, target;
};

enum class AttentionKind : uint8_t { kAdditive, kGeneral, kDot };
enum class BatchType : uint8_t { kSentences, kTokens };
enum class BestMetric : uint8_t { kAuto, kPerplexity, kBleu, kChrf, kAccuracy, kWer, kCer };
enum class BleuTokenizer : uint8_t { k13a, kIntl, kChar, kNone, kZh };
enum class CellKind : uint8_t { kLstm, kGru };
enum class DecoderKind : uint8_t { kGnmt, kInputFeeding };
enum class EncoderKind : uint8_t { kGnmt, kUnidirectional, kBidirectional };
enum class LossNormalization : uint8_t { kTokens, kSentences };
enum class LstmKernel : uint8_t { kAuto, kCudnn, kFused };
enum class NamedFormat : uint8_t { kAuto, kText, kTsv, kCsv, kJson, kXml, kParlAi };
enum class NormKind : uint8_t { kRms, kNone };
enum class Normalization : uint8_t { kNfc, kNfkc, kNone, kNfd };
enum class Offload : uint8_t { kAuto, kOptimizer, kNone };
enum class Optimizer : uint8_t { kAdam, kSgd };
enum class RateDecay : uint8_t { kConstant, kLinear, kInverseSqrt, kHalving };
enum class SplitSentences : uint8_t { kAuto, kTrue, kFalse };
enum class TokenizerKind : uint8_t { kAuto, kSentencePiece, kWhitespace, kChar };

enum class Tying : uint8_t {
  kNone,
  kTarget,  // The target embedding is the softmax weight.
  kAll,     // So is the source embedding, over one joint vocabulary.
};

}  // namespace nmt
