// Choosing the next tokens of N hypotheses. TopK narrows each one's logits to some candidates, and
// ExtendBeams or Sample chooses among those. A blocked token is -infinity. NaN ranks above every
// number, so that it reaches the host from any hypothesis that could have been extended.
#pragma once

#include <cstring>

#include "src/base/random.h"
#include "src/ops/linear.h"
#include "src/ops/softmax.h"

namespace nmt {

// An integer that is larger for a larger value. It is never zero.
template <class Real>
NMT_HOST_DEVICE auto sort_key(Real value) {
  using Key = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  value += 0;  // -0 becomes +0.
  Key bits;
  memcpy(&bits, &value, sizeof bits);
  // NOLINTNEXTLINE(misc-redundant-expression): the test for NaN that devices have too.
  return value != value ? ~Key{0} : bits & kSign ? ~bits : bits | kSign;
}

// A row of an [N, 2] tensor of integers, the low half first.
template <class T>
NMT_HOST_DEVICE T from_halves(const Tensor& halves, int64_t r) {
  T value;
  memcpy(&value, halves.row<int32_t>(r), sizeof value);
  return value;
}

// Some tokens for each hypothesis, in rising order of id.
struct Candidates {
  Tensor logits;  // [N, K] fp32, with the bias
  Tensor ids;     // [N, K] integers

  Candidates slice_rows(int64_t first, int64_t count) const {
    return {logits.slice_rows(first, count), ids.slice_rows(first, count)};
  }
  Candidates slice_cols(int64_t first, int64_t count) const {
    return {logits.slice_cols(first, count), ids.slice_cols(first, count)};
  }
};

// The K largest of each row of logits + bias, in the order of their columns. On a tie the lower
// column is kept.
struct TopK {
  Candidates out;  // K <= V
  Tensor logits;   // [N, V] fp32; the blocked ones are overwritten
  Tensor bias;     // [1, V], optional
  Tensor ids;      // [N, V] integers, optional; without them, the columns are `first_id` onward
  int32_t first_id = 0;
  // Optional, and only without `ids`. They may name other shards' tokens, and -1 names none.
  Tensor blocked;     // [N, B] integers
  Tensor forced;      // [1, N] integers: a token that blocks all others
  Tensor statistics;  // [N, kStatisticCount], optional: the softmax's, before any token is blocked
  // Optional, and only with a bias and statistics. The logits are then tokens . weight^T, and
  // `logits` is only room for them, which a back end may leave unwritten.
  Tensor tokens;  // [N, E]
  Tensor weight;  // [V, E]

  [[nodiscard]] Matmul projection() const {
    return {.out = logits, .left = tokens, .right = weight, .transpose_right = true};
  }
  [[nodiscard]] SoftmaxStatistics softmax() const {
    return {.logits = logits, .bias = bias, .statistics = statistics};
  }

  auto reads() { return std::array{&bias, &ids, &blocked, &forced, &tokens, &weight}; }
  auto writes() { return std::array{&out.logits, &out.ids, &logits, &statistics}; }

  // `values` are `count` of row r's logits, from column `first` on. `threads` share them.
  NMT_HOST_DEVICE void block(int64_t r, float* values, int64_t first, int64_t count, int thread = 0,
                             int threads = 1) const {
    for (int i = thread; i < blocked.cols; i += threads) {
      const int64_t place = blocked.row<int32_t>(r)[i] - first_id - first;
      if (place >= 0 && place < count) values[place] = -INFINITY;
    }
    if (!forced || forced.id(r) < 0) return;
    for (int place = thread; place < count; place += threads) {
      if (first_id + first + place != forced.id(r)) values[place] = -INFINITY;
    }
  }

  // Returns the function from a column of row r to its value.
  template <class Bias>
  NMT_HOST_DEVICE auto values(int64_t r) const {
    return [row = logits.row(r), shifts = bias.row<Bias>()](int column) {
      return shifts ? row[column] + shifts[column] : row[column];
    };
  }

  NMT_HOST_DEVICE void keep(int64_t r, int slot, int column, float value) const {
    out.logits.row(r)[slot] = value;
    out.ids.row<int32_t>(r)[slot] = ids ? ids.row<int32_t>(r)[column] : first_id + column;
  }
};

// What is chosen. All three have one shape.
struct Choices {
  Tensor rows, ids;          // integers: the hypothesis, and its next token
  Tensor log_probabilities;  // fp32, of that token alone

  NMT_HOST_DEVICE void set(int64_t r, int slot, int64_t row, int32_t id,
                           float log_probability) const {
    rows.row<int32_t>(r)[slot] = static_cast<int32_t>(row);
    ids.row<int32_t>(r)[slot] = id;
    log_probabilities.row(r)[slot] = log_probability;
  }
};

// The W likeliest extensions of each of S sentences' hypotheses, in order of row and id. On a tie
// the earlier is kept. Places left over have the row and id -1, and -infinity.
struct ExtendBeams {
  Choices out;  // [S, W]
  Candidates in;
  Tensor losses;  // [N, kLossColumns]
  Tensor totals;  // [N, 2] integers: the halves of each hypothesis's log-probability, a double
  Tensor starts;  // [1, S + 1] integers: each sentence's first row, then the end

  auto reads() { return std::array{&in.logits, &in.ids, &losses, &totals, &starts}; }
  auto writes() { return std::array{&out.log_probabilities, &out.rows, &out.ids}; }

  // One sentence's extensions, numbered row by row.
  struct Extensions {
    NMT_HOST_DEVICE int64_t row(int i) const { return first_row + i / per_row; }
    NMT_HOST_DEVICE float log_probability(int i) const {
      return op.in.logits.row(row(i))[i % per_row] - op.losses.row(row(i))[kLogNormalizer];
    }
    NMT_HOST_DEVICE uint64_t key(int i) const {
      return sort_key(from_halves<double>(op.totals, row(i)) + log_probability(i));
    }
    NMT_HOST_DEVICE void keep(int slot, int i) const {
      op.out.set(sentence, slot, row(i), op.in.ids.row<int32_t>(row(i))[i % per_row],
                 log_probability(i));
    }
    NMT_HOST_DEVICE void fill_rest(int thread, int threads) const {
      for (int slot = count + thread; slot < op.out.ids.cols; slot += threads)
        op.out.set(sentence, slot, -1, -1, -INFINITY);
    }

    const ExtendBeams& op;
    int64_t sentence, first_row;
    int per_row, count;
  };

  NMT_HOST_DEVICE Extensions extensions(int64_t sentence) const {
    const int first = starts.id(sentence);
    const auto per_row = static_cast<int>(in.ids.cols);
    return {*this, sentence, first, per_row, (starts.id(sentence + 1) - first) * per_row};
  }
};

// Draws one of each row's nucleus: the fewest of its likeliest candidates that have the share
// `top_p` of the weight, exp(logit / temperature).
//
// The draw is a race in which each token's time is exponential, with its weight as the rate.
// Rounding changes the winner only in a near tie, whereas it would move every boundary of a
// cumulative sum. Nothing is sorted: if the winner is outside the nucleus, so is every less likely
// token, and the race is run again without them.
struct Sample {
  Choices out;  // [N, 1]
  Candidates in;
  Tensor losses;          // [N, kLossColumns]
  Tensor keys;            // [N, 2] integers: the halves of all of a row's randomness
  int32_t first_row = 0;  // what `out` calls row 0
  float temperature = 1;
  double top_p = 1;

  auto reads() { return std::array{&in.logits, &in.ids, &losses, &keys}; }
  auto writes() { return std::array{&out.log_probabilities, &out.rows, &out.ids}; }

  // `threads` share the row. `largest` and `sum` combine their values, and give each the result.
  NMT_HOST_DEVICE void draw(int64_t r, int thread, int threads, const auto& largest,
                            const auto& sum) const {
    const float* logits = in.logits.row(r);
    const int32_t* ids = in.ids.row<int32_t>(r);
    const auto count = static_cast<int>(in.ids.cols);
    // Larger for a larger value, then for a lower column.
    const auto rank = [](float value, int c) {
      return uint64_t{sort_key(value)} << 32 | ~static_cast<uint32_t>(c);
    };
    const auto column_of = [](uint64_t ranked) { return static_cast<int>(~ranked & INT32_MAX); };

    uint64_t top = 0;
    for (int c = thread; c < count; c += threads) {
      const uint64_t ranked = rank(logits[c], c);
      top = ranked > top ? ranked : top;
    }
    const int likeliest = column_of(largest(top));
    const auto weight = [&, maximum = logits[likeliest]](int c) {
      return math::exp((logits[c] - maximum) / temperature);
    };
    const auto unit = [&, key = from_halves<uint64_t>(keys, r)](int c) {
      return static_cast<double>((derive_key(key, ids[c]) >> 11) + 1) * 0x1p-53;
    };

    int winner = likeliest;
    for (uint64_t outside = 0;;) {
      int first = likeliest;
      double best_time = -log(unit(likeliest));
      for (int c = thread; c < count; c += threads) {
        if (rank(logits[c], c) <= outside) continue;
        const double rate = weight(c);
        const double u = unit(c);
        // -log(u) is at least 1 - u, so few tokens need the logarithm.
        if (1 - u < best_time * rate && -log(u) < best_time * rate) {
          best_time = -log(u) / rate;
          first = c;
        }
      }
      winner = column_of(largest(rank(static_cast<float>(-best_time), first)));
      if (winner == likeliest || top_p >= 1) break;

      outside = rank(logits[winner], winner);
      double likelier = 0;
      double total = 0;
      for (int c = thread; c < count; c += threads) {
        const double term = weight(c);
        likelier += rank(logits[c], c) > outside ? term : 0;
        total += term;
      }
      likelier = sum(likelier);
      if (likelier < top_p * sum(total)) break;
    }
    if (thread > 0) return;
    out.set(r, 0, first_row + r, ids[winner], logits[winner] - losses.row(r)[kLogNormalizer]);
  }
};

}  // namespace nmt
