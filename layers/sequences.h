// What every layer needs to know about its input.
//
// The letters in shapes: B sentences, T time steps (S for the source where both appear), E
// embedding size, H hidden size, M memory width, V vocabulary rows. A layer object records the
// passes of one micro-batch into a program, a time chunk at a time. It runs where its weights are,
// fetches its inputs from wherever they lie, and leaves its results on its own device.
#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "src/program/program.h"

namespace nmt {

// Rounds a length up to one of eight in each doubling, and to an even one.
inline int padded_length(int length) {
  return static_cast<int>(round_up(length, std::max(2U, std::bit_ceil<unsigned>(length) / 16)));
}

// By time step: the most sentences that have not yet ended, in any of a batch's parts.
using Envelope = std::vector<int32_t>;

inline void cover(Envelope& envelope, const std::vector<int32_t>& lengths) {
  Envelope going(std::ranges::max(lengths));
  for (const int32_t length : lengths) ++going[length - 1];
  std::partial_sum(going.rbegin(), going.rend(), going.rbegin());
  envelope.resize(std::max(envelope.size(), going.size()));
  for (size_t time = 0; time < going.size(); ++time)
    envelope[time] = std::max(envelope[time], going[time]);
}

// One side of a micro-batch, padded to its longest sentence and cut into chunks of time. With an
// envelope it is padded further: to the shape of the batch's other parts, and of similar batches.
class Sequences {
 public:
  // `first_sentence` is the first one's index in the global batch.
  Sequences(std::vector<int32_t> lengths, int first_sentence, int max_chunks,
            Envelope envelope = {})
      : lengths_(std::move(lengths)),
        first_sentence_(first_sentence),
        envelope_(std::move(envelope)),
        steps_(envelope_.empty() ? std::ranges::max(lengths_)
                                 : padded_length(static_cast<int>(envelope_.size()))),
        chunks_(std::min(max_chunks, steps_)) {}

  const std::vector<int32_t>& lengths() const { return lengths_; }
  int first_sentence() const { return first_sentence_; }
  int batch() const { return static_cast<int>(lengths_.size()); }
  int steps() const { return steps_; }
  int chunks() const { return chunks_; }
  int64_t rows() const { return int64_t{steps_} * batch(); }

  // The same, with a chunk for each time step.
  Sequences step_by_step() const { return {lengths_, first_sentence_, steps_, envelope_}; }

  Range times(int chunk) const { return Range{0, steps_}.part(chunk, chunks_); }

  // The rows that a chunk's real tokens take without the padding between them. With an envelope,
  // that is a number of eighths of the chunk.
  int64_t packed_rows(int chunk, int64_t tokens) const {
    if (envelope_.empty()) return tokens;
    const Range going = times(chunk).intersect({0, std::ssize(envelope_)});
    int64_t most = 0;
    for (int64_t time = going.begin; time < going.end; ++time) most += envelope_[time];
    const int64_t all = times(chunk).size() * batch();
    return std::min(all, round_up(std::max<int64_t>(most, 1), divide_up(all, 8)));
  }

  // A run of time steps as a recurrence walks it, and the steps on either side in that order.
  RecurrentSteps walk(Range run, bool reverse) const {
    return {.batch = batch(), .count = run.size(), .first_time = run.begin, .reverse = reverse};
  }
  static int64_t time_before(Range run, bool reverse) { return reverse ? run.end : run.begin - 1; }
  static int64_t time_after(Range run, bool reverse) { return time_before(run, !reverse); }

  // Views of a [T * B, any] tensor. A step outside the sequence is absent.
  Tensor step_of(const Tensor& whole, int64_t time) const {
    return time < 0 || time >= steps_ ? Tensor{} : during(whole, {time, time + 1});
  }
  Tensor during(const Tensor& whole, Range range) const {
    return whole.slice_rows(range.begin * batch(), range.size() * batch());
  }
  Tensor chunk_of(const Tensor& whole, int chunk) const { return during(whole, times(chunk)); }

 private:
  std::vector<int32_t> lengths_;
  int first_sentence_;
  Envelope envelope_;
  int steps_;
  int chunks_;
};

// The id of a position past its sentence's end.
constexpr int32_t kPadding = -1;

// Tensors that stand side by side as one wide input, or the gradients of each.
using Parts = std::vector<Tensor>;

}  // namespace nmt
