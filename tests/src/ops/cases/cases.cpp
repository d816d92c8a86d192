#include "tests/src/ops/cases/cases.h"

#include <array>
#include <bit>
#include <cmath>

#include "tests/src/ops/cases/trial.h"

namespace nmt {
namespace {

using Index = int64_t;

constexpr DataType kFp32 = DataType::kFloat32;

// Empty, single, prime, just over a warp, wider than a block, and taller than one.
constexpr std::array<std::array<Index, 2>, 8> kShapes{
    {{0, 5}, {3, 0}, {1, 1}, {7, 13}, {5, 33}, {3, 1031}, {300, 3}, {64, 64}}};

// Rows of logits. The widest makes every thread of the largest block loop.
constexpr std::array<std::array<Index, 2>, 6> kLogitShapes{
    {{0, 5}, {1, 1}, {7, 13}, {5, 257}, {4, 1031}, {2, 9001}}};

template <void (*kCase)(Trial&, Index rows, Index cols), const auto& kList = kShapes>
void each_shape(Trial& t) {
  for (const auto [rows, cols] : kList) kCase(t, rows, cols);
}

void zero(Trial& t, Index rows, Index cols) { t.check(Zero{t.output(rows, cols)}); }

void fill_uniform(Trial& t, Index rows, Index cols) {
  t.check(Uniform{
      .out = t.output(rows, cols), .key = 7, .first_row = 11, .first_col = 3, .bound = 0.1F});
}

void add(Trial& t, Index rows, Index cols) {
  t.check(Add{t.output(rows, cols), t.input(rows, cols), t.input(rows, cols)});
  const Tensor sum = t.input(rows, cols);
  t.check(Add{sum, t.input(rows, cols), sum});
  t.check(Add{t.output(rows, cols), t.input(rows, cols), t.input(1, cols)});
}

void add_also_large(Trial& t) {
  each_shape<add>(t);
  const Tensor large = t.input(101, 10501);  // Threads repeat, and transfers go in pieces.
  t.check(Add{large, large, large});
}

void copy(Trial& t, Index rows, Index cols) {
  t.check(Copy{.out = t.output(rows, cols), .in = t.input(rows, cols)});
  t.check(Copy{.out = t.output(1, cols, DataType::kInt32),
               .in = t.ids(cols, [](Index i) { return i - 1; })});
}

void accumulate(Trial& t, Index rows, Index cols) {
  t.check(Accumulate{t.output(rows, cols, kFp32), t.input(rows, cols)});
  t.check(Accumulate{t.input(rows, cols, kFp32), t.input(rows, cols), true});
}

DropoutMask some_mask(Trial& t, float rate = 0.3F) {
  return {.key = t.ids(2, [](Index half) { return half == 0 ? -5 : 77; }),
          .rate = rate,
          .batch = 3,
          .first_sentence = 2,
          .first_time = 4,
          .first_unit = 9};
}

// Out of five, and sometimes none.
Tensor some_rows(Trial& t, Index count) {
  return t.ids(count, [](Index r) { return (r * 5 + 2) % 6 - 1; });
}

void dropout(Trial& t, Index rows, Index cols) {
  t.check(
      Dropout{t.output(rows, cols), t.input(rows, cols), t.input(rows, cols), {}, some_mask(t)});
  const Tensor in_place = t.input(rows, cols);
  t.check(Dropout{.out = in_place, .in = in_place, .mask = some_mask(t)});
  t.check(
      Dropout{t.output(rows, cols), t.input(5, cols), {}, some_rows(t, rows), some_mask(t), 2.5F});
  t.check(Dropout{.out = t.output(rows, cols), .in = t.input(rows, cols), .mask = some_mask(t, 0)});
}

void tanh_dropout(Trial& t, Index rows, Index cols) {
  for (const double size : {1e-3, 3.0, 200.0}) {
    t.check(TanhDropout{t.output(rows, cols), t.between(-size, size, 5, cols),
                        t.between(-size, size, 1, cols), some_rows(t, rows), some_mask(t)});
  }
}

void tanh_dropout_backward(Trial& t, Index rows, Index cols) {
  t.check(TanhDropoutBackward{t.input(rows, cols), t.input(5, cols), t.input(1, cols),
                              some_rows(t, rows), some_mask(t)});
}

// Inputs so small that the epsilon counts, and ordinary ones; in one part, and in two.
void each_norm_input(Trial& t, Index rows, Index cols, const std::function<void(Halves)>& check) {
  for (const double size : {1e-3, 1.0}) {
    const auto half = [&] { return t.between(-size, size, rows, cols); };
    check({half(), {}});
    check({half(), half()});
  }
}

void rms_norm(Trial& t, Index rows, Index cols) {
  each_norm_input(t, rows, cols, [&](const Halves& in) {
    t.check(RmsNorm{.out = t.output(rows, in.cols()), .in = in, .mask = some_mask(t, 0)});
  });
  each_norm_input(t, rows, cols, [&](const Halves& in) {
    t.check(RmsNorm{t.output(rows, in.cols()), t.output(rows, in.cols()), in,
                    t.input(rows, in.cols()), some_mask(t)});
  });
}

void rms_norm_backward(Trial& t, Index rows, Index cols) {
  if (cols == 1) ++cols;  // A lone unit's norm is its sign, and its gradient nothing but rounding.
  enum { kOut = 1, kDropped = 2, kBoth = 3 };
  for (const int terms : {kOut, kDropped, kBoth}) {
    each_norm_input(t, rows, cols, [&](const Halves& in) {
      const auto term = [&](int which) {
        return terms & which ? t.between(-1e-2, 1e-2, rows, in.cols()) : Tensor{};
      };
      t.check(RmsNormBackward{{t.output(rows, cols), in.second ? t.output(rows, cols) : Tensor{}},
                              terms == kBoth ? t.output(rows, in.cols()) : Tensor{},
                              in,
                              term(kOut),
                              term(kDropped),
                              some_mask(t)});
    });
  }
}

void gather_rows(Trial& t, Index rows, Index cols) {
  t.check(GatherRows{t.output(rows, cols), t.input(5, cols), some_rows(t, rows)});
}

void add_to_rows(Trial& t, Index rows, Index cols) {
  t.check(AddToRows{t.input(2 * rows + 1, cols), t.input(rows, cols),
                    t.ids(rows, [&](Index r) { return r % 4 == 1 ? -1 : 2 * (rows - r); })});
}

void sum_row_groups(Trial& t, Index rows, Index cols) {
  const auto start = [](Index r) { return r / 3 * 5 + (r % 3 > 0 ? 4 : 0); };  // sizes 4, 0 and 1
  t.check(SumRowGroups{t.output(rows, cols, kFp32), t.input(11, cols), t.ids(rows + 1, start),
                       t.ids(start(rows), [](Index i) { return i * 7 % 11; })});
}

// A norm under the limit, over it, with no limit, and not finite; the loss scale is 2.
template <class Check>
void each_update(Trial& t, Index rows, Index cols, const Check& check) {
  const std::array<std::array<float, 2>, 5> cases{
      {{64, 5}, {400, 5}, {400, 0}, {INFINITY, 5}, {NAN, 0}}};
  const auto scalar = [](Index, Index c) { return std::array{0.7, 3.0, 0.5, 0.9}[c]; };
  for (const auto& values : cases) {
    check(UpdateInputs{.master = t.input(rows, cols, kFp32),
                       .gradients = t.input(rows, cols, kFp32),
                       .weights = t.storage_type() == kFp32 ? Tensor{} : t.input(rows, cols),
                       .squared_norm = t.filled(
                           1, 1, [&](Index, Index) { return values[0]; }, kFp32),
                       .scalars = t.filled(1, kUpdateScalars, scalar, kFp32),
                       .max_norm = values[1]});
  }
}

void sgd(Trial& t, Index rows, Index cols) {
  each_update(t, rows, cols, [&](const UpdateInputs& in) { t.check(SgdUpdate{in}); });
}

void adam(Trial& t, Index rows, Index cols) {
  each_update(t, rows, cols, [&](const UpdateInputs& in) {
    t.check(AdamUpdate{in, t.between(-0.1, 0.1, rows, cols, kFp32),
                       t.between(1e-4, 2e-3, rows, cols, kFp32), 0.2F, 0.01F, 0.003F});
  });
}

void matmul(Trial& t) {
  const std::array<std::array<Index, 3>, 15> sizes{
      {{0, 3, 2},
       {3, 0, 2},
       {3, 2, 0},
       {1, 1, 1},
       {1, 17, 5},
       {17, 1, 5},
       {7, 13, 1},
       {5, 7, 301},
       {37, 67, 16},
       {128, 128, 3},
       {67, 70, 15},
       {24, 128, 259},
       {64, 256, 128},  // aligned, as the tensor cores want
       {261, 16, 8},
       {8, 261, 16}}};
  for (const auto [rows, cols, depth] : sizes) {
    for (int flags = 0; flags < (t.storage_type() == kFp32 ? 8 : 16); ++flags) {
      const DataType type = flags & 8 ? kFp32 : t.storage_type();
      const bool left = flags & 1, right = flags & 2, accumulate = flags & 4;
      t.check(Matmul{.out = accumulate ? t.input(rows, cols, type) : t.output(rows, cols, type),
                     .left = left ? t.input(depth, rows) : t.input(rows, depth),
                     .right = right ? t.input(cols, depth) : t.input(depth, cols),
                     .transpose_left = left,
                     .transpose_right = right,
                     .accumulate = accumulate});
    }
  }
  t.check(Matmul{t.input(1030, 3), t.input(1030, 2), t.input(2, 3), false, false, true});
  t.check(Matmul{t.output(3, 1030), t.input(3, 2), t.input(2, 1030)});
}

void column_sums(Trial& t, Index rows, Index cols) {
  t.check(ColumnSums{t.output(1, cols, kFp32), t.input(rows, cols)});
  t.check(ColumnSums{t.input(1, cols, kFp32), t.input(rows, cols), true});
}

void sum_squares(Trial& t) {
  constexpr Index kStretch = SumSquares::kStretch;
  for (const Index count : std::array<Index, 6>{0, 1, 37, 1031, kStretch, 2 * kStretch + 3}) {
    t.check(SumSquares{t.output(divide_up(count, kStretch), 1, kFp32), t.input(1, count, kFp32)});
  }
}

// For a shard from id 10: its last id, its first, one on each side of it, and others inside.
Tensor labels(Trial& t, Index rows, Index cols) {
  return t.ids(rows, [&](Index n) {
    return 10 + std::array<Index, 5>{cols - 1, 0, -1, cols, cols / 2}[n % 5];
  });
}

void softmax_statistics(Trial& t, Index rows, Index cols) {
  for (const double shift : {2.0, 100.0, -100.0}) {  // e^100 overflows
    t.check(SoftmaxStatistics{.logits = t.between(shift - 4, shift + 4, rows, cols, kFp32),
                              .bias = t.filled(1, cols, [](Index, Index) { return 0; }),
                              .statistics = t.output(rows, kStatisticCount, kFp32)});
  }
  t.check(SoftmaxStatistics{.logits = t.between(-3, 5, rows, cols),
                            .bias = t.input(1, cols),
                            .labels = labels(t, rows, cols),
                            .statistics = t.output(rows, kStatisticCount, kFp32),
                            .first_id = 10});
}

Classes some_extra(Trial& t, Index tokens, Index count) {
  return {static_cast<int32_t>(count), t.ids(tokens, [](Index n) { return n % 3 == 1 ? 0 : 1; })};
}

void label_statistics(Trial& t, Index rows, Index cols) {
  t.check(LabelStatistics{t.output(rows, kStatisticCount, kFp32), t.input(rows, cols),
                          t.input(rows, cols), t.input(rows, 1), some_extra(t, rows, 5)});
}

void label_gradient(Trial& t, Index rows, Index cols) {
  t.check(LabelGradient{t.input(rows, cols), t.input(rows, cols), t.input(rows, cols),
                        t.output(rows, 1, kFp32), t.between(0.5, 3, rows, kLossColumns, kFp32),
                        t.between(0, 1, 1, rows, kFp32), some_extra(t, rows, 5), 0.1F});
}

void softmax_losses(Trial& t) {
  for (const Index tokens : {0, 1, 7, 300}) {
    for (const Index shards : {1, 3}) {
      const Tensor statistics = t.filled(
          shards * tokens, kStatisticCount,
          [&](Index, Index c) { return c == kMaximum ? 95 + 5 * t.random() : 1 + 20 * t.random(); },
          kFp32);
      t.check(SoftmaxLosses{t.output(tokens, kLossColumns, kFp32), statistics, 0.1F,
                            shards == 1 ? Classes{13} : some_extra(t, tokens, 13)});
    }
  }
}

SoftmaxGradient gradient_of(Trial& t, Index rows, Index cols, const Tensor& losses) {
  return {.logits = t.between(-3, 1, rows, cols),
          .bias = t.input(1, cols),
          .losses = losses,
          .labels = labels(t, rows, cols),
          .scales = t.between(0, 100, 1, rows, kFp32),
          .first_id = 10,
          .classes =
              rows % 2 == 0 ? Classes{static_cast<int32_t>(cols + 20)} : some_extra(t, rows, cols),
          .smoothing = 0.1F};
}

void softmax_gradient(Trial& t, Index rows, Index cols) {
  t.check(gradient_of(t, rows, cols, t.between(1, 3, rows, kLossColumns, kFp32)));
}

// Some terms are far too small for a float.
void add_probabilities(Trial& t, Index rows, Index cols) {
  for (const bool accumulate : {false, true}) {
    const double least = rows % 2 == 0 ? -300 : -3;
    t.check(AddProbabilities{.log_sum = t.between(least, 0, rows, cols, kFp32),
                             .logits = t.between(least, 1, rows, cols, kFp32),
                             .bias = t.input(1, cols),
                             .losses = t.between(1, 3, rows, kLossColumns, kFp32),
                             .accumulate = accumulate});
  }
}

// Alone, and beside another shard's statistics.
void cross_entropy(Trial& t, Index rows, Index cols) {
  for (const Index shards : {1, 2}) {
    const auto of_other = [&](Index r, Index) { return r < rows ? NAN : 1 + t.random(); };
    t.check(CrossEntropy{gradient_of(t, rows, cols, t.output(rows, kLossColumns, kFp32)),
                         t.filled(shards * rows, kStatisticCount, of_other, kFp32)});
  }
}

Candidates no_candidates(Trial& t, Index rows, Index cols) {
  return {t.output(rows, cols, kFp32), t.output(rows, cols, DataType::kInt32)};
}

Choices no_choices(Trial& t, Index rows, Index cols) {
  return {t.output(rows, cols, DataType::kInt32), t.output(rows, cols, DataType::kInt32),
          t.output(rows, cols, kFp32)};
}

Tensor spaced_ids(Trial& t, Index rows, Index cols) {
  const auto id = [](Index r, Index c) { return 3 * c + r; };
  return t.filled(rows, cols, id, DataType::kInt32);
}

Tensor halves(Trial& t, Index rows, const std::function<uint64_t(Index)>& bits) {
  const auto half = [&](Index r, Index c) { return static_cast<int32_t>(bits(r) >> 32 * c); };
  return t.filled(rows, 2, half, DataType::kInt32);
}

// Whole numbers add exactly, so ties are the same at any precision. A small range gives many.
auto whole_numbers(Trial& t, int range) {
  return [&t, range](Index, Index) { return std::round((t.random() - 0.7) * range); };
}

void top_k(Trial& t, Index rows, Index cols) {
  for (const Index k : {std::min<Index>(cols, 13), cols - cols / 3, cols}) {
    const auto whole = whole_numbers(t, k % 2 == 0 ? 3 : 50000);
    // Some are other shards' tokens, and some repeat.
    const auto blocked = [&](Index, Index c) {
      return c == 1 ? -1 : std::floor(t.random() * static_cast<double>(cols + 20));
    };
    t.check(TopK{.out = no_candidates(t, rows, k),
                 .logits = t.filled(rows, cols, whole, kFp32),
                 .bias = t.filled(1, cols, whole),
                 .first_id = 10,
                 .blocked = t.filled(rows, cols / 4 + 2, blocked, DataType::kInt32),
                 .forced = t.ids(rows, [](Index r) {
                   return std::array{-1, 10, -1, 3}[r % 4];
                 })});
  }
  t.check(TopK{.out = no_candidates(t, rows, 1),
               .logits = t.filled(rows, cols, whole_numbers(t, 3), kFp32),
               .bias = t.filled(1, cols, whole_numbers(t, 3)),
               .forced = t.ids(rows, [](Index r) { return r % 2 - 1; }),
               .statistics = t.between(0, 1, rows, kStatisticCount, kFp32)});
  t.check(TopK{.out = no_candidates(t, rows, std::min<Index>(cols, 4)),
               .logits = t.between(0, 1, rows, cols, kFp32),
               .bias = t.filled(1, cols, whole_numbers(t, 3)),
               .statistics = t.between(0, 1, rows, kStatisticCount, kFp32),
               .tokens = t.filled(rows, 8, whole_numbers(t, 3)),
               .weight = t.filled(cols, 8, whole_numbers(t, 3))});
  const auto diverged = [](Index r, Index c) {
    return std::array{NAN, 0.0F, -0.0F, INFINITY, -INFINITY, -NAN}[c % 97 == 5 ? r % 6 : 1 + c % 2];
  };
  for (const auto& value : std::array<std::function<double(Index, Index)>, 3>{
           whole_numbers(t, 3), whole_numbers(t, 50000), diverged}) {
    t.check(TopK{.out = no_candidates(t, rows, std::min<Index>(cols, 5)),
                 .logits = t.filled(rows, cols, value, kFp32),
                 .ids = spaced_ids(t, rows, cols)});
  }
}

// The sentences have `width`, no, one and two hypotheses. Some totals differ by less than fp32
// holds.
void extend_beams(Trial& t) {
  const std::array<std::array<Index, 2>, 5> sizes{{{1, 1}, {5, 5}, {9, 4}, {3, 300}, {70, 70}}};
  for (const auto [width, cols] : sizes) {
    for (const int range : {3, 5000}) {
      const std::array starts{Index{0}, width, width, width + 1, width + 3};
      const Index rows = starts.back();
      const auto whole = whole_numbers(t, range);
      const auto logit = [&](Index r, Index c) {
        return r == rows - 1 && c == cols - 1 ? NAN : c % 3 == 1 ? -INFINITY : whole(r, c);
      };
      const auto total = [](Index r) {
        return std::bit_cast<uint64_t>(-2.0 - static_cast<double>(r % 2) +
                                       (r % 3 == 2 ? 1e-10 : 0));
      };
      t.check(ExtendBeams{.out = no_choices(t, 4, width),
                          .in = {t.filled(rows, cols, logit, kFp32), spaced_ids(t, rows, cols)},
                          .losses = t.filled(rows, kLossColumns, whole, kFp32),
                          .totals = halves(t, rows, total),
                          .starts = t.ids(5, [&](Index i) { return starts[i]; })});
    }
  }
}

// Halves of whole numbers tie often, also at the edge of the nucleus.
void sample(Trial& t, Index rows, Index cols) {
  const std::array<std::pair<float, double>, 5> settings{
      {{1, 1}, {0.7F, 0.9}, {3, 0.3}, {100, 0.01}, {1e-9F, 0.55}}};
  for (const auto& [temperature, top_p] : settings) {
    const auto logit = [&](Index r, Index c) {
      return r == 3 && c == 7 ? NAN : c % 5 == 1 ? -INFINITY : std::round(12 * t.random()) / 2;
    };
    const auto key = [seed = std::bit_cast<uint64_t>(top_p)](Index r) {
      return derive_key(seed, r);
    };
    t.check(Sample{.out = no_choices(t, rows, 1),
                   .in = {t.filled(rows, cols, logit, kFp32), spaced_ids(t, rows, cols)},
                   .losses = t.between(7, 9, rows, kLossColumns, kFp32),
                   .keys = halves(t, rows, key),
                   .first_row = 20,
                   .temperature = temperature,
                   .top_p = top_p});
  }
}

void sample_also_many(Trial& t) {
  each_shape<sample, kLogitShapes>(t);
  sample(t, 60, 6);
}

// Each size runs in both directions, from a zero state and as a later chunk.
template <void (*kCase)(Trial&, const RecurrentSteps&, Index units, bool continues)>
void each_recurrence(Trial& t) {
  const std::array<std::array<Index, 3>, 7> sizes{
      {{2, 0, 3}, {1, 1, 1}, {4, 3, 7}, {3, 5, 33}, {3, 8, 16}, {3, 10, 2}, {2, 1, 259}}};
  for (const auto [count, batch, units] : sizes) {
    for (const bool reverse : {false, true}) {
      kCase(t, {.batch = batch, .count = count, .reverse = reverse}, units, false);
      kCase(t, {.batch = batch, .count = count, .first_time = 2, .reverse = reverse}, units, true);
    }
  }
}

constexpr int kRecurrentRoundings = 4;

template <class Cell>
Tensor split_products(Trial& t, Index rows, Index units) {
  return Cell::kSplitsLastGate ? t.input(rows, Cell::kGates * units) : Tensor{};
}

template <class Cell>
Tensor recurrent_weight(Trial& t, Index units) {
  const double bound = 1 / std::sqrt(units);
  return t.between(-bound, bound, Cell::kGates * units, units);
}

template <class Cell>
void recurrence_forward(Trial& t, const RecurrentSteps& steps, Index units, bool continues) {
  const Index rows = steps.count * steps.batch;
  const auto length = [&](Index b) {
    return steps.first_time + steps.count - b % (steps.count + 1);
  };
  t.check(
      RecurrenceForward<Cell>{
          .steps = steps,
          .gates = t.between(-2, 2, rows, Cell::kGates * units),
          .weight_hh = recurrent_weight<Cell>(t, units),
          .bias = t.input(1, Cell::kGates * units),
          .lengths = continues || steps.reverse ? t.ids(steps.batch, length) : Tensor{},
          .previous_hidden = continues ? t.input(steps.batch, units) : Tensor{},
          .previous_cell = continues ? t.input(steps.batch, units, kFp32) : Tensor{},
          .hidden = t.output(rows, units),
          .cell = t.output(rows, units, kFp32),
          .products = split_products<Cell>(t, rows, units),
          .product_bias = Cell::kSplitsLastGate ? t.input(1, units) : Tensor{}},
      kRecurrentRoundings);
}

template <class Cell>
void recurrence_backward(Trial& t, const RecurrentSteps& steps, Index units, bool continues) {
  const Index batch = steps.batch;
  const Index rows = steps.count * batch;
  t.check(
      RecurrenceBackward<Cell>{
          .steps = steps,
          .gates = t.between(0, 1, rows, Cell::kGates * units),
          .weight_hh = recurrent_weight<Cell>(t, units),
          .cell = t.input(rows, units, kFp32),
          .previous_cell = continues ? t.input(batch, units, kFp32) : Tensor{},
          .d_hidden = t.input(rows, units),
          .next_gates = continues ? t.input(batch, Cell::kGates * units) : Tensor{},
          .d_cell = continues ? t.input(batch, units, kFp32) : t.output(batch, units, kFp32),
          .d_recurrent = t.output(batch, units),
          .products = split_products<Cell>(t, rows, units)},
      kRecurrentRoundings);
}

// A reverse pass and one ahead, with the halves of each tensor.
template <class Cell, bool kForward>
void paired_recurrence(Trial& t) {
  for (const auto [batch, count, units] : {std::array<Index, 3>{3, 4, 16}, {2, 1, 5}, {5, 3, 7}}) {
    const Index rows = count * batch;
    const double bound = 1 / std::sqrt(units);
    const Tensor weights = t.between(-bound, bound, 2 * Cell::kGates * units, units);
    const Tensor gates = t.between(0, 1, 2 * rows, Cell::kGates * units);
    const Tensor hidden = t.input(2 * rows, units);
    const Tensor products = split_products<Cell>(t, 2 * rows, units);
    const Tensor scratch = t.output(2 * batch, units);
    const auto pass = [&, batch = batch, count = count, units = units](bool reverse) {
      const auto half = [&](const Tensor& both) {
        return both ? both.slice_rows(reverse ? 0 : both.rows / 2, both.rows / 2) : both;
      };
      const RecurrentSteps steps{.batch = batch, .count = count, .reverse = reverse};
      if constexpr (kForward) {
        return RecurrenceForward<Cell>{
            .steps = steps,
            .gates = half(gates),
            .weight_hh = half(weights),
            .bias = t.input(1, Cell::kGates * units),
            .lengths = t.ids(batch, [&](Index b) { return count - b % count; }),
            .hidden = half(hidden),
            .cell = t.output(rows, units, kFp32),
            .products = half(products),
            .product_bias = Cell::kSplitsLastGate ? t.input(1, units) : Tensor{}};
      } else {
        return RecurrenceBackward<Cell>{.steps = steps,
                                        .gates = half(gates),
                                        .weight_hh = half(weights),
                                        .cell = t.input(rows, units, kFp32),
                                        .d_hidden = half(hidden),
                                        .d_cell = t.output(batch, units, kFp32),
                                        .d_recurrent = half(scratch),
                                        .products = half(products)};
      }
    };
    t.check(Paired<decltype(pass(true))>{pass(true), pass(false)}, kRecurrentRoundings);
  }
}

struct AttentionSizes {
  Index queries, batch, steps, units, memory;  // queries: for each sentence

  Index length(Index b) const { return b == 1 ? 1 : steps - b % steps; }
};

template <void (*kCase)(Trial&, const AttentionSizes&, bool additive)>
void each_attention(Trial& t) {
  const std::array<AttentionSizes, 8> sizes{{{9, 3, 10, 16, 24},
                                             {2, 1, 2, 1032, 1040},
                                             {1, 1, 1, 1, 1},
                                             {3, 4, 5, 7, 14},
                                             {5, 3, 11, 33, 31},
                                             {2, 2, 3, 301, 602},
                                             {1, 3, 67, 5, 3},
                                             {1, 1, 263, 65, 2}}};
  for (const AttentionSizes& size : sizes) {
    kCase(t, size, true);
    kCase(t, size, false);
  }
}

constexpr int kAttentionRoundings = 6;  // A score sums many a quick tanh.

// Padding is NaN, which must not reach any result.
AttentionInputs attention_inputs(Trial& t, const AttentionSizes& size, bool additive) {
  const auto real = [&](Index row, Index) {
    return row / size.batch < size.length(row % size.batch) ? 2 * t.random() - 1 : NAN;
  };
  return {.query = t.input(size.queries * size.batch, size.units),
          .query_bias = additive ? t.input(1, size.units) : Tensor{},
          .score_weight = additive ? t.input(1, size.units) : Tensor{},
          .key = t.filled(size.steps * size.batch, size.units, real),
          .memory = t.filled(size.steps * size.batch, size.memory, real),
          .lengths = t.ids(size.batch, [&](Index b) { return size.length(b); })};
}

void attention_forward(Trial& t, const AttentionSizes& size, bool additive) {
  const Index queries = size.queries * size.batch;
  const auto as_in_search = [&](Index n) { return n / size.queries; };
  for (const bool mapped : {false, true}) {
    t.check(AttentionForward{.in = attention_inputs(t, size, additive),
                             .sentences = mapped ? t.ids(queries, as_in_search) : Tensor{},
                             .weights = t.output(queries, size.steps, kFp32),
                             .context = t.output(queries, size.memory)},
            kAttentionRoundings);
  }
}

void attention_backward(Trial& t, const AttentionSizes& size, bool additive) {
  const Index queries = size.queries * size.batch;
  const auto weight = [&](Index n, Index s) {
    const Index length = size.length(n % size.batch);
    return s < length ? 2 * t.random() / length : 0;
  };
  for (const bool accumulate : {false, true}) {
    const auto of_source = [&](Index cols) {
      const Index rows = size.steps * size.batch;
      return accumulate ? t.between(-0.1, 0.1, rows, cols) : t.output(rows, cols);
    };
    t.check(AttentionBackward{.in = attention_inputs(t, size, additive),
                              .weights = t.filled(queries, size.steps, weight, kFp32),
                              .d_context = t.input(queries, size.memory),
                              .d_scores = t.output(queries, size.steps, kFp32),
                              .d_query = t.output(queries, size.units),
                              .d_score_weight =
                                  additive ? t.output(size.batch, size.units, kFp32) : Tensor{},
                              .d_key = of_source(size.units),
                              .d_memory = of_source(size.memory),
                              .accumulate = accumulate},
            kAttentionRoundings);
  }
}

struct Cases {
  const char* name;
  void (*run)(Trial&);
};

constexpr auto kCases = std::to_array<Cases>({
    {"Zero", each_shape<zero>},
    {"Uniform", each_shape<fill_uniform>},
    {"Add", add_also_large},
    {"Copy", each_shape<copy>},
    {"Accumulate", each_shape<accumulate>},
    {"TanhDropout", each_shape<tanh_dropout>},
    {"TanhDropoutBackward", each_shape<tanh_dropout_backward>},
    {"Dropout", each_shape<dropout>},
    {"RmsNorm", each_shape<rms_norm>},
    {"RmsNormBackward", each_shape<rms_norm_backward>},
    {"GatherRows", each_shape<gather_rows>},
    {"AddToRows", each_shape<add_to_rows>},
    {"SumRowGroups", each_shape<sum_row_groups>},
    {"SgdUpdate", each_shape<sgd>},
    {"AdamUpdate", each_shape<adam>},
    {"Matmul", matmul},
    {"ColumnSums", each_shape<column_sums>},
    {"SumSquares", sum_squares},
    {"SoftmaxStatistics", each_shape<softmax_statistics, kLogitShapes>},
    {"SoftmaxLosses", softmax_losses},
    {"SoftmaxGradient", each_shape<softmax_gradient, kLogitShapes>},
    {"AddProbabilities", each_shape<add_probabilities, kLogitShapes>},
    {"CrossEntropy", each_shape<cross_entropy, kLogitShapes>},
    {"LabelStatistics", each_shape<label_statistics, kLogitShapes>},
    {"LabelGradient", each_shape<label_gradient, kLogitShapes>},
    {"TopK", each_shape<top_k, kLogitShapes>},
    {"ExtendBeams", extend_beams},
    {"Sample", sample_also_many},
    {"LstmForward", each_recurrence<recurrence_forward<Lstm>>},
    {"LstmBackward", each_recurrence<recurrence_backward<Lstm>>},
    {"PairedLstmForward", paired_recurrence<Lstm, true>},
    {"PairedLstmBackward", paired_recurrence<Lstm, false>},
    {"GruForward", each_recurrence<recurrence_forward<Gru>>},
    {"GruBackward", each_recurrence<recurrence_backward<Gru>>},
    {"PairedGruForward", paired_recurrence<Gru, true>},
    {"PairedGruBackward", paired_recurrence<Gru, false>},
    {"AttentionForward", each_attention<attention_forward>},
    {"AttentionBackward", each_attention<attention_backward>},
});
static_assert(kCases.size() + 5 == std::variant_size_v<OperationVariant>,
              "all but Upload, Download, PackWeight, Collective and LibraryLstm need cases");

}  // namespace

std::vector<std::string> operation_names() {
  std::vector<std::string> names;
  names.reserve(kCases.size());
  for (const Cases& cases : kCases) names.emplace_back(cases.name);
  return names;
}

void check_operation(const std::string& name, const DeviceSpec& spec) {
  for (const Rows rows : {Rows::kDense, Rows::kPaddedToVectors, Rows::kMisaligned}) {
    Trial trial(spec, rows);
    std::ranges::find(kCases, name, &Cases::name)->run(trial);
  }
}

}  // namespace nmt
