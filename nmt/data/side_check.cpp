#include "nmt/data/side_check.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/base/log.h"
#include "src/base/random.h"

namespace nmt {
namespace {

constexpr size_t kTrigramBins = 4096;
constexpr double kSwapMargin = 0.1;                  // of cosines
constexpr int kLongestShift = 5;                     // lines
constexpr int kLeastShifted = 20;                    // pairs of the sample
constexpr double kAligned = 0.7, kUnaligned = 0.35;  // correlations of lengths
constexpr double kLeastDeviations = 5;

// The roots of the shares of a side's byte trigrams: a unit vector.
std::vector<double> trigrams_of(const FileSample& file, Side side) {
  std::vector<double> bins(kTrigramBins);
  for (const SampledPair& pair : file.pairs) {
    const std::string text = ' ' + pair[side] + ' ';
    for (size_t i = 0; i + 3 <= text.size(); ++i)
      ++bins[derive_key(0, std::string_view(text).substr(i, 3)) % kTrigramBins];
  }
  const double total = std::max(std::reduce(bins.begin(), bins.end()), 1.0);
  for (double& bin : bins) bin = std::sqrt(bin / total);
  return bins;
}

struct Spelling {
  explicit Spelling(const FileSample& file)
      : source(trigrams_of(file, Side::kSource)), target(trigrams_of(file, Side::kTarget)) {}

  // Whether each side is more like the other's opposite side.
  [[nodiscard]] bool mirrors(const Spelling& other) const {
    const auto cosine = [](const std::vector<double>& a, const std::vector<double>& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    return cosine(source, other.target) > cosine(source, other.source) + kSwapMargin &&
           cosine(target, other.source) > cosine(target, other.target) + kSwapMargin;
  }

  std::vector<double> source, target;
};

// The lengths of a file's sample, less their mean and over their deviation.
class Lengths {
 public:
  explicit Lengths(const FileSample& file) : pairs_(file.pairs) {
    for (size_t side = 0; side < scores_.size(); ++side) {
      std::vector<double>& scores = scores_[side];
      for (const SampledPair& pair : pairs_) scores.push_back(pair.log_bytes[side]);
      const double mean = std::reduce(scores.begin(), scores.end()) / size();
      for (double& score : scores) score -= mean;
      const double squares = std::inner_product(scores.begin(), scores.end(), scores.begin(), 0.0);
      for (double& score : scores) score /= std::sqrt(squares / size()) + 1e-9;
    }
  }

  [[nodiscard]] int size() const { return static_cast<int>(pairs_.size()); }

  // Whether the sample has the target that is `shift` lines from source i.
  [[nodiscard]] bool has(int i, int shift) const {
    return i + shift >= 0 && i + shift < size() &&
           pairs_[i + shift].number == pairs_[i].number + shift;
  }
  // Its mean is 1 - the correlation.
  [[nodiscard]] double misfit(int i, int shift) const {
    return std::min(std::pow(scores_[0][i] - scores_[1][i + shift], 2) / 2, 2.0);
  }
  void add_to(Correlation& correlation, int i, int shift) const {
    if (has(i, shift)) correlation.add(scores_[0][i], scores_[1][i + shift]);
  }

 private:
  const std::vector<SampledPair>& pairs_;
  std::array<std::vector<double>, 2> scores_;
};

struct Stretch {
  int begin = 0, end = 0;
  int shift = 0;  // 0: too far to tell
  double gain = 0;
};

// The pairs that fit best with some other line, or else fit worst with their own.
Stretch likeliest_shift(const Lengths& lengths) {
  Stretch best;
  for (int shift = -kLongestShift; shift <= kLongestShift; ++shift) {
    Stretch open{.shift = shift};
    for (int i = 0; i < lengths.size(); ++i) {
      if (open.gain <= 0) open = {.begin = i, .shift = shift};
      if (lengths.has(i, shift))
        open.gain += lengths.misfit(i, 0) - (shift == 0 ? 0.45 : lengths.misfit(i, shift) + 0.1);
      open.end = i + 1;
      if (open.gain > best.gain) best = open;
    }
  }
  return best;
}

// By Fisher's test.
bool is_clearly_higher(const Correlation& high, const Correlation& low) {
  if (high.value() < kAligned || high.count() < 10) return false;
  const double gap =
      std::atanh(std::min(high.value(), 0.99)) - std::atanh(std::max(low.value(), 0.0));
  return gap > kLeastDeviations * std::sqrt(1.0 / (high.count() - 3) + 1.0 / (low.count() - 3));
}

// Conversations in two files have each reply again in the next source.
bool repeats_targets(const FileSample& file) {
  size_t repeats = 0;
  for (size_t i = 1; i < file.pairs.size(); ++i)
    repeats +=
        file.pairs[i][Side::kSource].find(file.pairs[i - 1][Side::kTarget]) != std::string::npos
            ? 1
            : 0;
  return 4 * repeats > file.pairs.size();
}

void check_shift(const FileSample& file) {
  if (std::ssize(file.pairs) < kLeastShifted || repeats_targets(file)) return;
  const Lengths lengths(file);
  const Stretch stretch = likeliest_shift(lengths);
  Correlation inside;
  Correlation outside;
  Correlation shifted;
  for (int i = 0; i < lengths.size(); ++i) {
    const bool within = i >= stretch.begin && i < stretch.end;
    lengths.add_to(within ? inside : outside, i, 0);
    if (within) lengths.add_to(shifted, i, stretch.shift);
  }
  if (inside.count() < kLeastShifted || inside.value() > kUnaligned) return;
  const bool by_shift = is_clearly_higher(shifted, inside);
  if (!by_shift && !is_clearly_higher(outside, inside)) return;
  warn(
      "the sides of {} part near line {}: from there their lengths correlate at {:.2f}, and {} at "
      "{:.2f}. A line may be missing, split or joined there, which shifts those after it; realign "
      "them, or the model learns from wrong pairs",
      file.name, file.pairs[stretch.begin].number + 1, inside.value(),
      by_shift ? fmt::format("with the targets moved by {}", -stretch.shift) : "elsewhere",
      by_shift ? shifted.value() : outside.value());
}

}  // namespace

void check_sides(const CorpusSample& training, const CorpusSample& validation) {
  if (training.dialogues) return;
  const FileSample& largest = *std::ranges::max_element(training.files, {}, &FileSample::size);
  const Spelling usual(largest);
  bool has_both_directions = false;
  for (const CorpusSample* corpus : {&training, &validation}) {
    for (const FileSample& file : corpus->files) {
      check_shift(file);
      if (!Spelling(file).mirrors(usual) || (corpus == &validation && has_both_directions))
        continue;
      has_both_directions |= corpus == &training;
      warn(
          "the sides of {} look swapped: the sources are spelt like the targets of {}, and the "
          "targets like the sources. Exchange them, unless both directions are meant",
          file.name, largest.name);
    }
  }
}

}  // namespace nmt
