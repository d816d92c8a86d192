#include <string_view>

#include "src/base/errors.h"
#include "src/base/range.h"
#include "src/ops/operation.h"

namespace nmt {
namespace {

// Absent tensors pass, whether or not they are optional.
void expect(std::string_view what, const Tensor& tensor, int64_t rows, int64_t cols) {
  if (tensor && (tensor.rows != rows || tensor.cols != cols)) {
    throw Error("{} is [{}, {}] but should be [{}, {}]", what, tensor.rows, tensor.cols, rows,
                cols);
  }
}

void expect_like(std::string_view what, const Tensor& model, std::initializer_list<Tensor> others) {
  for (const Tensor& tensor : others) expect(what, tensor, model.rows, model.cols);
}

void expect_ids(std::string_view what, const Tensor& tensor, int64_t count) {
  expect(what, tensor, 1, count);
  if (tensor && tensor.type != DataType::kInt32) throw Error("{} should hold integers", what);
}

void expect_type(std::string_view what, DataType type, std::initializer_list<Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor && tensor.type != type) throw Error("a tensor of {} has the wrong type", what);
  }
}

void expect_fp32(std::string_view what, std::initializer_list<Tensor> tensors) {
  expect_type(what, DataType::kFloat32, tensors);
}

void expect_contiguous(std::string_view what, const Tensor& tensor) {
  if (!tensor.contiguous()) throw Error("{} should be contiguous", what);
}

void check(const Zero&) {}
void check(const Uniform&) {}
void check(const Upload& op) { expect_contiguous("an upload", op.out); }
void check(const PackWeight& op) {
  if (op.out.layout == WeightLayout::kPlain) throw Error("a plain weight cannot be packed");
}
void check(const Download& op) { expect_contiguous("a download", op.in); }

void check(const Add& op) {
  expect_like("a term of Add", op.out, {op.left});
  expect("a term of Add", op.right, op.right.rows == 1 ? 1 : op.out.rows, op.out.cols);
  expect_type("Add", op.out.type, {op.left, op.right});
}

void check(const Accumulate& op) {
  expect_like("Accumulate's term", op.sum, {op.term});
  expect_fp32("Accumulate", {op.sum});
}

// `out` has a row of `in` for each of `rows`, or without them for each of its own.
void check_gather(std::string_view what, const Tensor& out, const Tensor& in, const Tensor& rows) {
  expect(what, in, rows ? in.rows : out.rows, out.cols);
  expect_ids(what, rows, out.rows);
  expect_type(what, out.type, {in});
}

void check(const GatherRows& op) { check_gather("GatherRows", op.out, op.in, op.rows); }
void check(const AddToRows& op) { check_gather("AddToRows", op.in, op.out, op.rows); }

void check(const Dropout& op) {
  check_gather("Dropout", op.out, op.in, op.rows);
  check_gather("Dropout's addend", op.out, op.addend, {});
  expect_ids("the dropout key", op.mask.key, 2);
}

// `whole` are as wide as both halves.
void check_norm(const Halves& in, std::initializer_list<Tensor> whole, const DropoutMask& mask) {
  check_gather("the norm's second half", in.first, in.second, {});
  for (const Tensor& tensor : whole)
    expect("a tensor of the norm", tensor, in.first.rows, in.cols());
  expect_type("the norm", in.first.type, whole);
  expect_ids("the dropout key", mask.key, 2);
}

void check(const RmsNorm& op) { check_norm(op.in, {op.out, op.dropped, op.addend}, op.mask); }
void check(const RmsNormBackward& op) {
  check_norm(op.in, {op.d_addend, op.d_out, op.d_dropped}, op.mask);
  for (const Tensor& half : {op.d_in.first, op.d_in.second})
    check_gather("the norm's gradient", op.in.first, half, {});
}

void check_tanh_dropout(const Tensor& out, const Tensor& in, const Tensor& rows, const auto& op) {
  check_gather("TanhDropout", out, in, rows);
  expect("TanhDropout's bias", op.bias, 1, out.cols);
  expect_type("TanhDropout", out.type, {op.bias});
  expect_ids("the dropout key", op.mask.key, 2);
}

void check(const TanhDropout& op) { check_tanh_dropout(op.out, op.in, op.rows, op); }
void check(const TanhDropoutBackward& op) {
  check_tanh_dropout(op.values, op.d_out, op.out_rows, op);
}

void check(const UpdateInputs& in) {
  expect_like("what is updated", in.master, {in.gradients, in.weights});
  expect("the update's scalars", in.scalars, 1, kUpdateScalars);
  expect_fp32("an update", {in.master, in.gradients, in.squared_norm, in.scalars});
}

void check(const SgdUpdate& op) { check(op.in); }

void check(const AdamUpdate& op) {
  check(op.in);
  expect_like("Adam's state", op.in.master, {op.mean, op.variance});
  expect_fp32("Adam's state", {op.mean, op.variance});
}

void check(const ColumnSums& op) {
  expect("the column sums", op.out, 1, op.in.cols);
  expect_fp32("ColumnSums", {op.out});
}

void check(const SumRowGroups& op) {
  expect("SumRowGroups' output", op.out, op.out.rows, op.in.cols);
  expect_ids("SumRowGroups' starts", op.starts, op.out.rows + 1);
  expect_ids("SumRowGroups' members", op.members, op.members.cols);
  expect_fp32("SumRowGroups", {op.out});
}

void check(const Matmul& op) {
  const auto expect_operand = [](auto what, const Tensor& tensor, bool transposed, int64_t rows,
                                 int64_t cols) {
    expect(what, tensor, transposed ? cols : rows, transposed ? rows : cols);
  };
  expect_operand("Matmul's left side", op.left, op.transpose_left, op.out.rows, op.depth());
  expect_operand("Matmul's right side", op.right, op.transpose_right, op.depth(), op.out.cols);
  expect_type("Matmul", op.left.type, {op.right});
  if (op.out.type != op.left.type) expect_fp32("Matmul", {op.out});
  if (op.right.layout != WeightLayout::kPlain && (op.transpose_left || !op.transpose_right))
    throw Error("a packed weight serves only for left . weight^T");
}

void check(const SumSquares& op) {
  expect("SumSquares' input", op.in, 1, op.in.cols);
  expect("SumSquares' output", op.out, divide_up(op.in.cols, SumSquares::kStretch), 1);
  expect_fp32("SumSquares", {op.out, op.in});
}

void check_recurrence(const auto& op, int64_t gates, int64_t recurrent_inputs) {
  const int64_t units = op.cell.cols;
  expect("a recurrence's recurrent weight", op.weight_hh, gates * units, recurrent_inputs);
  expect("a recurrence's gates", op.gates, op.steps.count * op.steps.batch, gates * units);
  expect("a recurrence's cell", op.cell, op.gates.rows, units);
  expect("a recurrence's previous cell", op.previous_cell, op.steps.batch, units);
  expect_type("a recurrence", op.weight_hh.type, {op.gates, op.products});
  expect_like("a recurrence's products", op.gates, {op.products});
  expect_fp32("a recurrence", {op.cell, op.previous_cell});
}

template <class Cell>
void check(const RecurrenceForward<Cell>& op) {
  check_recurrence(op, Cell::kGates, op.steps.count > 1 ? op.cell.cols : op.weight_hh.cols);
  expect("a recurrence's bias", op.bias, 1, op.gates.cols);
  expect("a recurrent product's bias", op.product_bias, 1, op.cell.cols);
  expect_like("a recurrence's output", op.cell, {op.hidden});
  expect("a recurrence's previous output", op.previous_hidden, op.steps.batch, op.weight_hh.cols);
  expect_ids("a recurrence's lengths", op.lengths, op.steps.batch);
  expect_type("a recurrence", op.gates.type,
              {op.bias, op.hidden, op.previous_hidden, op.product_bias});
}

template <class Cell>
void check(const RecurrenceBackward<Cell>& op) {
  check_recurrence(op, Cell::kGates, op.cell.cols);
  expect_like("a recurrence's output gradient", op.cell, {op.d_hidden});
  expect("a recurrence's next gates", op.next_gates, op.steps.batch, op.gates.cols);
  expect("a recurrence's cell gradient", op.d_cell, op.steps.batch, op.cell.cols);
  expect("a recurrence's scratch", op.d_recurrent, op.steps.batch, op.cell.cols);
  expect_type("a recurrence", op.gates.type, {op.d_hidden, op.next_gates, op.d_recurrent});
  expect_fp32("a recurrence", {op.d_cell});
}

template <Unrolled Op>
void check(const Paired<Op>& op) {
  check(op.first);
  check(op.second);
  expect_like("a paired pass's gates", op.first.gates, {op.second.gates});
  unroll(op, []<class Part>(const Paired<Part>& part) {
    if constexpr (std::is_same_v<Part, Matmul>) {
      for (const auto operand : {&Matmul::out, &Matmul::left, &Matmul::right}) {
        const Tensor &one = part.first.*operand, &other = part.second.*operand;
        if (one.buffer != other.buffer || one.offset >= other.offset || one.stride != other.stride)
          throw Error("paired products' operands must lie one behind the other");
      }
    }
  });
}

void check(const LibraryLstm& op) {
  const int64_t rows = op.shape.steps * op.shape.batch;
  expect("an LSTM's input", op.input, rows, op.shape.inputs);
  expect("an LSTM's output", op.hidden, rows, op.shape.units);
  expect("an LSTM's output gradient", op.d_hidden, rows, op.shape.units);
  for (const Tensor& tensor : {op.input, op.hidden, op.d_hidden}) {
    expect_contiguous("a sequence for an LSTM library", tensor);
    expect_type("an LSTM library", op.weights.type, {tensor});
  }
}

void check_attention(const AttentionInputs& in, const Tensor& weights, const Tensor& context) {
  expect_ids("attention's lengths", in.lengths, in.batch());
  expect("attention's query bias", in.query_bias, 1, in.query.cols);
  expect("attention's score weight", in.score_weight, 1, in.query.cols);
  expect("attention's key", in.key, weights.cols * in.batch(), in.query.cols);
  expect("attention's memory", in.memory, in.key.rows, context.cols);
  expect("attention's weights", weights, in.query.rows, weights.cols);
  expect("attention's context", context, in.query.rows, context.cols);
  expect_type("attention", context.type,
              {in.query, in.query_bias, in.score_weight, in.key, in.memory});
  expect_fp32("attention", {weights});
}

void check(const AttentionForward& op) {
  check_attention(op.in, op.weights, op.context);
  expect_ids("attention's sentences", op.sentences, op.in.query.rows);
}

void check(const AttentionBackward& op) {
  check_attention(op.in, op.weights, op.d_context);
  expect_like("attention's scratch", op.weights, {op.d_scores});
  expect_like("the query's gradient", op.in.query, {op.d_query});
  expect_like("the key's gradient", op.in.key, {op.d_key});
  expect_like("the memory's gradient", op.in.memory, {op.d_memory});
  expect("the score weight's gradient", op.d_score_weight, op.in.batch(), op.in.query.cols);
  expect_type("attention", op.d_context.type, {op.d_query, op.d_key, op.d_memory});
  expect_fp32("attention", {op.d_scores, op.d_score_weight});
}

void check(const SoftmaxStatistics& op) {
  expect("the softmax bias", op.bias, 1, op.logits.cols);
  expect("the softmax statistics", op.statistics, op.logits.rows, kStatisticCount);
  expect_ids("the labels", op.labels, op.logits.rows);
  if (op.logits.type != op.bias.type) expect_fp32("the softmax", {op.logits});
}

void check(const SoftmaxLosses& op) {
  expect("the losses", op.losses, op.losses.rows, kLossColumns);
  expect("the softmax statistics", op.statistics, op.statistics.rows, kStatisticCount);
  expect_ids("the extra classes", op.classes.extra, op.losses.rows);
}

void check(const SoftmaxGradient& op) {
  expect("the losses", op.losses, op.logits.rows, kLossColumns);
  expect_ids("the extra classes", op.classes.extra, op.logits.rows);
  expect("the softmax bias", op.bias, 1, op.logits.cols);
  expect("the tokens' scales", op.scales, 1, op.logits.rows);
  expect_ids("the labels", op.labels, op.logits.rows);
  expect_type("the softmax", op.logits.type, {op.bias});
}

void check(const AddProbabilities& op) {
  expect_like("the summed probabilities", op.logits, {op.log_sum});
  expect("the softmax bias", op.bias, 1, op.logits.cols);
  expect("the losses", op.losses, op.logits.rows, kLossColumns);
  expect_fp32("AddProbabilities", {op.log_sum, op.logits});
}

void check(const CrossEntropy& op) {
  check(op.first_part());
  check(op.second_part());
  check(op.gradient);
}

void check(const LabelStatistics& op) {
  expect("the labels' statistics", op.statistics, op.tokens.rows, kStatisticCount);
  expect_like("the labels' weights", op.tokens, {op.weights});
  expect("the labels' biases", op.biases, op.tokens.rows, 1);
  expect_type("the labels", op.tokens.type, {op.weights, op.biases});
  expect_ids("the extra classes", op.classes.extra, op.tokens.rows);
}

void check(const LabelGradient& op) {
  expect("the losses", op.losses, op.tokens.rows, kLossColumns);
  expect_like("the labels' weights", op.tokens, {op.d_tokens, op.weights});
  expect("the labels' biases", op.d_biases, op.tokens.rows, 1);
  expect("the tokens' scales", op.scales, 1, op.tokens.rows);
  expect_type("the labels", op.tokens.type, {op.d_tokens, op.weights});
  expect_fp32("the labels", {op.d_biases});
  expect_ids("the extra classes", op.classes.extra, op.tokens.rows);
}

void check(const Candidates& candidates, int64_t rows) {
  expect("the candidates", candidates.logits, rows, candidates.ids.cols);
  expect_like("the candidates' ids", candidates.logits, {candidates.ids});
  expect_fp32("the candidates", {candidates.logits});
  expect_type("the candidates", DataType::kInt32, {candidates.ids});
}

void check(const Choices& choices) {
  expect_like("the choices", choices.ids, {choices.rows, choices.log_probabilities});
  expect_fp32("the choices", {choices.log_probabilities});
  expect_type("the choices", DataType::kInt32, {choices.rows, choices.ids});
}

void check(const TopK& op) {
  check(op.out, op.logits.rows);
  expect("TopK's result", op.out.ids, op.logits.rows, std::min(op.out.ids.cols, op.logits.cols));
  expect("TopK's bias", op.bias, 1, op.logits.cols);
  expect_like("TopK's ids", op.logits, {op.ids});
  expect("the blocked tokens", op.blocked, op.logits.rows, op.blocked.cols);
  expect_ids("the forced tokens", op.forced, op.logits.rows);
  if (op.weight) check(op.projection());
  if (op.statistics) check(op.softmax());
  expect_fp32("TopK", {op.logits});
  expect_type("TopK", DataType::kInt32, {op.ids, op.blocked});
}

void check(const ExtendBeams& op) {
  check(op.out);
  check(op.in, op.losses.rows);
  expect("the hypotheses' totals", op.totals, op.losses.rows, 2);
  expect_ids("the sentences' starts", op.starts, op.out.ids.rows + 1);
}

void check(const Sample& op) {
  check(op.out);
  check(op.in, op.losses.rows);
  expect("the samples", op.out.ids, op.losses.rows, 1);
  expect("the samples' keys", op.keys, op.losses.rows, 2);
}

void check(const Copy& op) {
  expect_like("a copy's source", op.out, {op.in});
  if (op.out.type != op.in.type) throw Error("a copy cannot change a tensor's type");
  if (&op.out.device() == &op.in.device()) return;
  expect_contiguous("a copy to another device", op.in);
  expect_contiguous("a copy from another device", op.out);
}

void check(const Collective& op) {
  for (size_t i = 0; i < op.tensors.size(); ++i)
    expect("a rank's share", op.tensors[i], 1, op.tensors[i - i % op.ranks_here()].cols);
}

}  // namespace

void check_shapes(const Operation& operation) {
  std::visit([](const auto& op) { check(op); }, operation);
}

}  // namespace nmt
