#include "nmt/model/selection.h"

#include <bit>
#include <cfloat>
#include <cstring>

#include "placement/plan.h"

namespace nmt {
namespace {

// Different logits can round to one log-probability, and then the lower token is to win.
constexpr int kSpareCandidates = 2;

// Rows of one length, filled up with -1.
Ids padded(const std::vector<Ids>& lists) {
  const size_t cols = blocked_columns(std::ranges::max_element(lists, {}, &Ids::size)->size());
  Ids table(lists.size() * cols, -1);
  for (size_t r = 0; r < lists.size(); ++r) std::ranges::copy(lists[r], &table[r * cols]);
  return table;
}

// 64-bit values as [N, 2] integers.
template <class T>
Tensor upload_halves(Program& program, Device& device, const std::vector<T>& values) {
  std::vector<int32_t> halves(2 * values.size());
  std::memcpy(halves.data(), values.data(), values.size() * sizeof(T));
  return program.upload(device, halves).reshape(std::ssize(values), 2);
}

// The rows whose logits exist at once, if all of a row's may be gathered on one device. Such a
// block takes no more memory there than a beam's logits do.
int64_t gathered_block_rows(const SoftmaxWeights& weights) {
  return divide_up(kSmallestSoftmaxBlock, 4 * std::ssize(weights.shards));
}

}  // namespace

size_t blocked_columns(size_t longest) { return std::bit_ceil(std::max<size_t>(longest, 4)); }

void Selection::record(Program& program, std::span<const SoftmaxInput> models,
                       const DecodingRows& rows, const Sampling& sampling) {
  const Choices chosen = record_choices(program, models, rows, sampling);
  rows_ = program.download<int32_t>(chosen.rows);
  tokens_ = program.download<int32_t>(chosen.ids);
  log_probabilities_ = program.download(chosen.log_probabilities);
}

Choices Selection::record_choices(Program& program, std::span<const SoftmaxInput> models,
                                  const DecodingRows& rows, const Sampling& sampling) {
  const SoftmaxWeights& weights = *models.front().weights;
  const Tensor& tokens = models.front().tokens;
  Device& root = weights.shards.front().bias.device();
  const auto make_choices = [&](int64_t count, int64_t cols) {
    return Choices{program.temporary(root, count, cols, DataType::kInt32),
                   program.temporary(root, count, cols, DataType::kInt32),
                   program.temporary(root, count, cols)};
  };
  SoftmaxLayer softmax(
      program, weights,
      std::min(tokens.rows, sampling ? gathered_block_rows(weights) : kSmallestSoftmaxBlock),
      /*training=*/false);
  const Ids blocked = padded(rows.blocked);
  std::vector<int32_t> starts;
  first_choices_.clear();
  for (int32_t i = 0; i <= sentences_; ++i) {
    starts.push_back(std::ranges::lower_bound(rows.sentences, i) - rows.sentences.begin());
    first_choices_.push_back(sampling ? starts.back() : i * beam_size_);
  }

  if (!sampling) {
    const Tensor totals = upload_halves(program, root, rows.log_probabilities);
    const auto [candidates, losses] =
        softmax.likeliest(models, beam_size_ + kSpareCandidates, {blocked, rows.forced});
    const Choices chosen = make_choices(sentences_, beam_size_);
    program.add(ExtendBeams{.out = chosen,
                            .in = candidates,
                            .losses = losses,
                            .totals = totals,
                            .starts = program.upload(root, starts)});
    return chosen;
  }
  const Choices chosen = make_choices(tokens.rows, 1);
  const Tensor keys = upload_halves(program, root, rows.keys);
  const auto draw = [&](const SoftmaxLayer::Likeliest& block, Range range) {
    const auto part = [&](const Tensor& all) { return all.slice_rows(range.begin, range.size()); };
    program.add(Sample{.out = {part(chosen.rows), part(chosen.ids), part(chosen.log_probabilities)},
                       .in = block.candidates,
                       .losses = block.losses,
                       .keys = part(keys),
                       .first_row = static_cast<int32_t>(range.begin),
                       .temperature = std::max(static_cast<float>(sampling.temperature), FLT_MIN),
                       .top_p = sampling.top_p});
  };
  softmax.likeliest(models, sampling.top_k > 0 ? sampling.top_k : weights.vocabulary(),
                    {blocked, rows.forced}, draw);
  return chosen;
}

std::vector<Choice> Selection::choices(int sentence) const {
  std::vector<Choice> found;
  found.reserve(beam_size_);
  for (int32_t i = first_choices_[sentence]; i < first_choices_[sentence + 1]; ++i)
    found.push_back({rows_[i], tokens_[i], log_probabilities_[i]});
  return found;
}

}  // namespace nmt
