// What every layer needs to know about its input.
//
// The letters in shapes: B sentences, T time steps (S for the source where both appear), E
// embedding size, H hidden size, M memory width, V vocabulary rows. A layer object records the
// passes of one micro-batch into a program, a time chunk at a time. It runs where its weights are,
// fetches its inputs from wherever they lie, and leaves its results on its own device.
#pragma once

#include <vector>

#include "src/program/program.h"

namespace nmt {

// One side of a micro-batch, padded to its longest sentence and cut into chunks of time.
class Sequences {
 public:
  // `first_sentence` is the first one's index in the global batch.
  Sequences(std::vector<int32_t> lengths, int first_sentence, int max_chunks)
      : lengths_(std::move(lengths)),
        first_sentence_(first_sentence),
        steps_(*std::max_element(lengths_.begin(), lengths_.end())),
        chunks_(std::min(max_chunks, steps_)) {}

  const std::vector<int32_t>& lengths() const { return lengths_; }
  int first_sentence() const { return first_sentence_; }
  int batch() const { return static_cast<int>(lengths_.size()); }
  int steps() const { return steps_; }
  int chunks() const { return chunks_; }
  int64_t rows() const { return int64_t{steps_} * batch(); }

  Range times(int chunk) const { return Range{0, steps_}.part(chunk, chunks_); }

  // A chunk as a recurrence walks it, and the time steps on either side of it in that order.
  RecurrentSteps walk(int chunk, bool reverse) const {
    return {.batch = batch(),
            .count = times(chunk).size(),
            .first_time = times(chunk).begin,
            .reverse = reverse};
  }
  int64_t time_before(int chunk, bool reverse) const {
    return reverse ? times(chunk).end : times(chunk).begin - 1;
  }
  int64_t time_after(int chunk, bool reverse) const { return time_before(chunk, !reverse); }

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
  int steps_;
  int chunks_;
};

// The id of a position past its sentence's end.
constexpr int32_t kPadding = -1;

// Tensors that stand side by side as one wide input, or the gradients of each.
using Parts = std::vector<Tensor>;

}  // namespace nmt
