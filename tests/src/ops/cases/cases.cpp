#include "tests/src/ops/cases/cases.h"

#include <array>
#include <cmath>

#include "tests/src/ops/cases/trial.h"

namespace nmt {
namespace {

using Index = int64_t;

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
  t.check(Uniform{.out = t.output(rows, cols), .key = 7, .first_row = 11, .bound = 0.1F});
}

void add(Trial& t, Index rows, Index cols) {
  t.check(Add{t.output(rows, cols), t.input(rows, cols), t.input(rows, cols)});
  const Tensor sum = t.input(rows, cols);
  t.check(Add{sum, t.input(rows, cols), sum});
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

// Multiples of 1/512 include ties.
void narrow(Trial& t, Index rows, Index cols) {
  const auto value = [&](Index r, Index c) {
    return (r + c) % 17 == 16 ? NAN : std::round(2048 * t.random() - 1024) / 512;
  };
  t.check(Narrow{t.output(rows, cols, DataType::kBfloat16), t.filled(rows, cols, value)});
}

void widen(Trial& t, Index rows, Index cols) {
  t.check(
      Widen{t.output(rows, cols),
            t.filled(
                rows, cols, [&](Index, Index) { return t.random() - 0.5; }, DataType::kBfloat16)});
}

void bias_tanh(Trial& t, Index rows, Index cols) {
  for (const double size : {1e-3, 3.0, 200.0}) {
    t.check(BiasTanh{t.between(-size, size, rows, cols), t.between(-size, size, 1, cols)});
  }
}

void tanh_backward(Trial& t, Index rows, Index cols) {
  t.check(TanhBackward{t.input(rows, cols), t.input(rows, cols)});
}

void dropout(Trial& t, Index rows, Index cols) {
  const DropoutMask mask{
      .key = 5, .rate = 0.3F, .batch = 3, .first_sentence = 2, .first_time = 4, .first_unit = 9};
  t.check(Dropout{t.output(rows, cols), t.input(rows, cols), t.input(rows, cols), mask});
  const Tensor in_place = t.input(rows, cols);
  t.check(Dropout{.out = in_place, .in = in_place, .mask = mask});
  t.check(Dropout{.out = t.output(rows, cols), .in = t.input(rows, cols)});
}

void gather_rows(Trial& t, Index rows, Index cols) {
  t.check(GatherRows{t.output(rows, cols), t.input(5, cols),
                     t.ids(rows, [](Index r) { return (r * 5 + 2) % 6 - 1; })});
}

void add_to_rows(Trial& t, Index rows, Index cols) {
  t.check(AddToRows{t.input(2 * rows + 1, cols), t.input(rows, cols),
                    t.ids(rows, [&](Index r) { return 2 * (rows - r); })});
}

void sum_row_groups(Trial& t, Index rows, Index cols) {
  const auto start = [](Index r) { return r / 3 * 5 + (r % 3 > 0 ? 4 : 0); };  // sizes 4, 0 and 1
  t.check(SumRowGroups{t.output(rows, cols), t.input(11, cols), t.ids(rows + 1, start),
                       t.ids(start(rows), [](Index i) { return i * 7 % 11; })});
}

// A norm under the limit, over it, with no limit, and not finite.
template <class Check>
void each_clipping(Trial& t, const Check& check) {
  const std::array<std::array<float, 2>, 5> cases{
      {{4, 5}, {100, 5}, {100, 0}, {INFINITY, 5}, {NAN, 0}}};
  for (const auto& values : cases) {
    check(Clipping{t.filled(1, 1, [&](Index, Index) { return values[0]; }), values[1]});
  }
}

void sgd(Trial& t, Index rows, Index cols) {
  each_clipping(t, [&](const Clipping& clipping) {
    t.check(SgdUpdate{t.input(rows, cols), t.input(rows, cols), clipping, 0.7F});
  });
}

void adam(Trial& t, Index rows, Index cols) {
  each_clipping(t, [&](const Clipping& clipping) {
    t.check(AdamUpdate{.weights = t.input(rows, cols),
                       .gradients = t.input(rows, cols),
                       .mean = t.between(-0.1, 0.1, rows, cols),
                       .variance = t.between(1e-4, 2e-3, rows, cols),
                       .clipping = clipping,
                       .step_size = 0.7F,
                       .deviation_scale = 3});
  });
}

void matmul(Trial& t) {
  const std::array<std::array<Index, 3>, 12> sizes{{{0, 3, 2},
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
                                                    {24, 128, 259}}};
  for (const auto [rows, cols, depth] : sizes) {
    for (int flags = 0; flags < 8; ++flags) {
      const bool left = flags & 1, right = flags & 2, accumulate = flags & 4;
      t.check(Matmul{.out = accumulate ? t.input(rows, cols) : t.output(rows, cols),
                     .left = left ? t.input(depth, rows) : t.input(rows, depth),
                     .right = right ? t.input(cols, depth) : t.input(depth, cols),
                     .transpose_left = left,
                     .transpose_right = right,
                     .accumulate = accumulate});
    }
  }
  t.keep_factors_wide();
  t.check(Matmul{t.output(5, 7), t.input(5, 33), t.input(33, 7)});
}

void add_column_sums(Trial& t, Index rows, Index cols) {
  t.check(AddColumnSums{t.input(1, cols), t.input(rows, cols)});
}

void sum_squares(Trial& t) {
  constexpr Index kStretch = SumSquares::kStretch;
  for (const Index count : std::array<Index, 6>{0, 1, 37, 1031, kStretch, 2 * kStretch + 3}) {
    t.check(SumSquares{t.output(divide_up(count, kStretch), 1), t.input(1, count)});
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
    t.check(SoftmaxStatistics{.logits = t.between(shift - 4, shift + 4, rows, cols),
                              .bias = t.filled(1, cols, [](Index, Index) { return 0; }),
                              .statistics = t.output(rows, kStatisticCount)});
  }
  t.check(SoftmaxStatistics{.logits = t.between(-3, 5, rows, cols),
                            .bias = t.input(1, cols),
                            .labels = labels(t, rows, cols),
                            .statistics = t.output(rows, kStatisticCount),
                            .first_id = 10});
}

Classes some_extra(Trial& t, Index tokens, Index count) {
  return {static_cast<int32_t>(count), t.ids(tokens, [](Index n) { return n % 3 == 1 ? 0 : 1; })};
}

void label_statistics(Trial& t, Index rows, Index cols) {
  t.check(LabelStatistics{t.output(rows, kStatisticCount), t.input(rows, cols), t.input(rows, cols),
                          t.input(rows, 1), some_extra(t, rows, 5)});
}

void label_gradient(Trial& t, Index rows, Index cols) {
  t.check(LabelGradient{t.input(rows, cols), t.input(rows, cols), t.input(rows, cols),
                        t.output(rows, 1), t.between(0.5, 3, rows, kLossColumns),
                        some_extra(t, rows, 5), 0.1F, 0.25F});
}

void softmax_losses(Trial& t) {
  for (const Index tokens : {0, 1, 7, 300}) {
    for (const Index shards : {1, 3}) {
      const Tensor statistics = t.filled(shards * tokens, kStatisticCount, [&](Index, Index c) {
        return c == kMaximum ? 95 + 5 * t.random() : 1 + 20 * t.random();
      });
      t.check(SoftmaxLosses{t.output(tokens, kLossColumns), statistics, 0.1F,
                            shards == 1 ? Classes{13} : some_extra(t, tokens, 13)});
    }
  }
}

void softmax_gradient(Trial& t, Index rows, Index cols) {
  t.check(SoftmaxGradient{.logits = t.between(0.01, 1, rows, cols),
                          .statistics = t.input(rows, kStatisticCount),
                          .losses = t.between(1, 3, rows, kLossColumns),
                          .labels = labels(t, rows, cols),
                          .first_id = 10,
                          .classes = rows % 2 == 0 ? Classes{static_cast<int32_t>(cols + 20)}
                                                   : some_extra(t, rows, cols),
                          .smoothing = 0.1F,
                          .scale = 0.25F});
}

// Whole numbers add exactly, so ties are the same at any precision. A small range gives many.
void top_k(Trial& t, Index rows, Index cols) {
  const Index k = std::min<Index>(cols, 13);
  for (const int range : {3, 100000}) {
    const auto whole = [&](Index, Index) { return std::round((t.random() - 0.7) * range); };
    const auto banning = [&](Index r, Index c) { return c % 5 == 1 ? -INFINITY : whole(r, c); };
    t.check(TopK{t.filled(rows, cols, whole), t.filled(1, cols, banning), t.output(rows, k),
                 t.output(rows, k, DataType::kInt32)});
  }
  const auto diverged = [](Index r, Index) { return std::array{NAN, INFINITY, -INFINITY}[r % 3]; };
  t.check(TopK{t.filled(rows, cols, diverged), t.input(1, cols), t.output(rows, k),
               t.output(rows, k, DataType::kInt32)});
}

// Each size runs in both directions, from a zero state and as a later chunk.
template <void (*kCase)(Trial&, const RecurrentSteps&, Index units, bool continues)>
void each_lstm(Trial& t) {
  const std::array<std::array<Index, 3>, 7> sizes{
      {{2, 0, 3}, {1, 1, 1}, {4, 3, 7}, {3, 5, 33}, {3, 8, 16}, {3, 10, 2}, {2, 1, 259}}};
  for (const auto [count, batch, units] : sizes) {
    for (const bool reverse : {false, true}) {
      kCase(t, {.batch = batch, .count = count, .reverse = reverse}, units, false);
      kCase(t, {.batch = batch, .count = count, .first_time = 2, .reverse = reverse}, units, true);
    }
  }
}

Tensor recurrent_weight(Trial& t, Index units) {
  const double bound = 1 / std::sqrt(units);
  return t.between(-bound, bound, 4 * units, units);
}

void lstm_forward(Trial& t, const RecurrentSteps& steps, Index units, bool continues) {
  const Index rows = steps.count * steps.batch;
  const auto length = [&](Index b) {
    return steps.first_time + steps.count - b % (steps.count + 1);
  };
  t.check(LstmForward{.steps = steps,
                      .gates = t.between(-2, 2, rows, 4 * units),
                      .weight_hh = recurrent_weight(t, units),
                      .bias = t.input(1, 4 * units),
                      .lengths = continues || steps.reverse ? t.ids(steps.batch, length) : Tensor{},
                      .previous_hidden = continues ? t.input(steps.batch, units) : Tensor{},
                      .previous_cell = continues ? t.input(steps.batch, units) : Tensor{},
                      .hidden = t.output(rows, units),
                      .cell = t.output(rows, units)});
}

void lstm_backward(Trial& t, const RecurrentSteps& steps, Index units, bool continues) {
  const Index batch = steps.batch;
  const Index rows = steps.count * batch;
  t.check(LstmBackward{.steps = steps,
                       .gates = t.between(0, 1, rows, 4 * units),
                       .weight_hh = recurrent_weight(t, units),
                       .cell = t.input(rows, units),
                       .previous_cell = continues ? t.input(batch, units) : Tensor{},
                       .d_hidden = t.input(rows, units),
                       .next_gates = continues ? t.input(batch, 4 * units) : Tensor{},
                       .d_cell = continues ? t.input(batch, units) : t.output(batch, units),
                       .d_recurrent = t.output(batch, units)});
}

struct AttentionSizes {
  Index queries, batch, steps, units, memory;  // queries: for each sentence

  Index length(Index b) const { return b == 1 ? 1 : steps - b % steps; }
};

template <void (*kCase)(Trial&, const AttentionSizes&, bool additive)>
void each_attention(Trial& t) {
  const std::array<AttentionSizes, 6> sizes{{{1, 1, 1, 1, 1},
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
                             .weights = t.output(queries, size.steps),
                             .context = t.output(queries, size.memory)});
  }
}

void attention_backward(Trial& t, const AttentionSizes& size, bool additive) {
  const Index queries = size.queries * size.batch;
  const auto weight = [&](Index n, Index s) {
    const Index length = size.length(n % size.batch);
    return s < length ? 2 * t.random() / length : 0;
  };
  t.check(
      AttentionBackward{.in = attention_inputs(t, size, additive),
                        .weights = t.filled(queries, size.steps, weight),
                        .d_context = t.input(queries, size.memory),
                        .d_scores = t.output(queries, size.steps),
                        .d_query = t.output(queries, size.units),
                        .d_score_weight = additive ? t.output(size.batch, size.units) : Tensor{},
                        .d_key = t.between(-0.1, 0.1, size.steps * size.batch, size.units),
                        .d_memory = t.between(-0.1, 0.1, size.steps * size.batch, size.memory)});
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
    {"Narrow", each_shape<narrow>},
    {"Widen", each_shape<widen>},
    {"BiasTanh", each_shape<bias_tanh>},
    {"TanhBackward", each_shape<tanh_backward>},
    {"Dropout", each_shape<dropout>},
    {"GatherRows", each_shape<gather_rows>},
    {"AddToRows", each_shape<add_to_rows>},
    {"SumRowGroups", each_shape<sum_row_groups>},
    {"SgdUpdate", each_shape<sgd>},
    {"AdamUpdate", each_shape<adam>},
    {"Matmul", matmul},
    {"AddColumnSums", each_shape<add_column_sums>},
    {"SumSquares", sum_squares},
    {"SoftmaxStatistics", each_shape<softmax_statistics, kLogitShapes>},
    {"SoftmaxLosses", softmax_losses},
    {"SoftmaxGradient", each_shape<softmax_gradient, kLogitShapes>},
    {"LabelStatistics", each_shape<label_statistics, kLogitShapes>},
    {"LabelGradient", each_shape<label_gradient, kLogitShapes>},
    {"TopK", each_shape<top_k, kLogitShapes>},
    {"LstmForward", each_lstm<lstm_forward>},
    {"LstmBackward", each_lstm<lstm_backward>},
    {"AttentionForward", each_attention<attention_forward>},
    {"AttentionBackward", each_attention<attention_backward>},
});
static_assert(kCases.size() + 4 == std::variant_size_v<Operation>,
              "every operation but Upload, Download, Collective and LibraryLstm needs cases");

}  // namespace

std::vector<std::string> operation_names() {
  std::vector<std::string> names;
  names.reserve(kCases.size());
  for (const Cases& cases : kCases) names.emplace_back(cases.name);
  return names;
}

void check_operation(const std::string& name, const DeviceSpec& spec) {
  for (const bool strided : {false, true}) {
    Trial trial(spec, strided);
    std::ranges::find(kCases, name, &Cases::name)->run(trial);
  }
}

}  // namespace nmt
