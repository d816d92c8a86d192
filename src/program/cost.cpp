#include "src/program/cost.h"

#include <cmath>

namespace nmt {
namespace {

double size(const Tensor& tensor) { return static_cast<double>(tensor.size()); }
double bytes(const Tensor& tensor) { return static_cast<double>(tensor.bytes()); }

// Every operand passes through memory once, and those that are `updated` in place twice.
template <class Op>
Work streaming(Op op, std::initializer_list<Tensor> updated = {}, double vector_flops = 0) {
  Work work{.launches = 1, .vector_flops = vector_flops};
  for (const Tensor* tensor : op.reads()) work.bytes += bytes(*tensor);
  for (const Tensor* tensor : op.writes()) work.bytes += bytes(*tensor);
  for (const Tensor& tensor : updated) work.bytes += bytes(tensor);
  return work;
}

template <class Op>
Work work_of(const Op& op) {
  return streaming(op);
}

// The table is not streamed: only the chosen rows move.
Work work_of(const GatherRows& op) {
  return {.launches = 1,
          .bytes = bytes(op.out) + std::min(bytes(op.out), bytes(op.in)) + bytes(op.rows)};
}
Work work_of(const AddToRows& op) {
  return {.launches = 1, .bytes = 3 * bytes(op.in) + bytes(op.rows)};
}

Work work_of(Dropout op) {
  op.in.rows = op.out.rows;
  return streaming(op, {}, kExpFlops * size(op.out));
}
Work work_of(TanhDropout op) {
  op.in.rows = op.out.rows;
  return streaming(op, {}, 2 * kExpFlops * size(op.out));
}
Work work_of(const TanhDropoutBackward& op) {
  return streaming(op, {op.values}, 2 * kExpFlops * size(op.values));
}

// A row stays in the cache between the passes over it.
Work work_of(const RmsNorm& op) { return streaming(op, {}, kExpFlops * size(op.out)); }
Work work_of(const RmsNormBackward& op) {
  return streaming(op, {}, 2 * kExpFlops * (size(op.in.first) + size(op.in.second)));
}

Work work_of(const Accumulate& op) { return streaming(op, {op.accumulate ? op.sum : Tensor{}}); }
Work work_of(const ColumnSums& op) { return streaming(op, {op.accumulate ? op.out : Tensor{}}); }
Work work_of(const LabelGradient& op) { return streaming(op, {op.d_tokens, op.weights}); }
Work work_of(const SgdUpdate& op) { return streaming(op, {op.in.master}); }
Work work_of(const AdamUpdate& op) { return streaming(op, {op.in.master, op.mean, op.variance}); }

Work work_of(const SoftmaxStatistics& op) { return streaming(op, {}, kExpFlops * size(op.logits)); }
Work work_of(const SoftmaxGradient& op) {
  return streaming(op, {op.logits}, kExpFlops * size(op.logits));
}
Work work_of(const CrossEntropy& op) {
  return streaming(op, {op.gradient.logits}, 2 * kExpFlops * size(op.gradient.logits));
}

Work work_of(const Matmul& op) {
  const double result_bytes = bytes(op.out) * (op.accumulate ? 2 : 1);
  return {.launches = 1,
          .matrix_flops = 2 * size(op.out) * static_cast<double>(op.depth()),
          .bytes = result_bytes,
          .factor_bytes = bytes(op.left) + bytes(op.right),
          .products = 1,
          .result_bytes = result_bytes};
}

Work work_of(TopK op) {
  Work work = op.weight ? work_of(op.projection()) : Work{};
  if (op.statistics) work += work_of(op.softmax());
  op.tokens = op.weight = {};
  work += streaming(op);
  return work;
}

template <class Cell>
Work work_of(const CellForward<Cell>& op) {
  return streaming(op, {op.gates}, kExpFlops * size(op.gates));
}
template <class Cell>
Work work_of(const CellBackward<Cell>& op) {
  return streaming(op, {op.gates, op.d_cell}, kExpFlops * size(op.gates));
}

template <Unrolled Op>
Work work_of(const Op& op) {
  Work work;
  unroll(op, [&](const auto& part) { work += work_of(part); });
  return work;
}

template <Unrolled Op>
Work work_of(const Paired<Op>& op) {
  Work work = work_of(op.first);
  work += work_of(op.second);
  work.launches /= 2;
  work.products /= 2;
  return work;
}

// Priced as the fused path would be, since nothing better is known of a library.
Work work_of(const LibraryLstm& op) {
  const auto [steps, batch, inputs, units] = op.shape;
  const auto gates = static_cast<double>(steps * batch * 4 * units);
  const bool recurs = op.pass != LibraryLstm::Pass::kBackwardWeights;
  Work work = streaming(op, {op.reserve}, recurs ? kExpFlops * gates : 0);
  work.launches = recurs ? 2 * static_cast<double>(steps) : 3;
  work.products = recurs ? static_cast<double>(steps) : 2;
  work.matrix_flops = 2 * gates * static_cast<double>(inputs + units);
  work.bytes -= bytes(op.scratch);
  if (recurs)
    work.factor_bytes =
        static_cast<double>((steps - 1) * 4 * units * units * size_of(op.weights.type));
  return work;
}

template <class Op>
Work attending(const Op& op, double passes, std::initializer_list<Tensor> updated = {}) {
  const double per_key_unit = op.in.score_weight ? kExpFlops : 4;
  const double per_pair = per_key_unit * static_cast<double>(op.in.key.cols) +
                          4 * static_cast<double>(op.in.memory.cols);
  return streaming(op, updated, passes * per_pair * size(op.weights));
}

Work work_of(const AttentionForward& op) { return attending(op, 1); }
Work work_of(const AttentionBackward& op) {
  Work work = op.accumulate ? attending(op, 2, {op.d_key, op.d_memory}) : attending(op, 2);
  work.launches = 3;
  return work;
}

double hypotenuse(double a, double b) { return std::sqrt(a * a + b * b); }

double seconds_on_cpu(const Work& work, const Speeds& speeds) {
  return work.launches * speeds.launch_seconds + work.matrix_flops / speeds.flops +
         work.vector_flops / speeds.vector_flops + work.bytes / speeds.memory_bandwidth +
         work.factor_bytes / speeds.factor_bandwidth;
}

double seconds_on_gpu(const Work& work, const Speeds& speeds) {
  return work.products * speeds.product_latency +
         hypotenuse(work.matrix_flops / speeds.flops,
                    (work.factor_bytes + work.result_bytes) / speeds.factor_bandwidth) +
         (work.launches - work.products) * speeds.launch_seconds +
         hypotenuse(work.vector_flops / speeds.vector_flops,
                    (work.bytes - work.result_bytes) / speeds.memory_bandwidth);
}

// Without peer access a copy crosses PCIe twice. The links of present GPUs are measured so.
Link link_for_copy(const DeviceSpec& to, const DeviceSpec& from) {
  constexpr double kThroughHost = 5e9;  // bytes a second
  if (to.is_host || from.is_host) {
    const DeviceSpec& card = to.is_host ? from : to;
    return {card.is_gpu() ? card.speeds.host_link_bandwidth : card.speeds.memory_bandwidth / 2,
            card.speeds.link_latency};
  }
  const Link link = link_between(to, from);
  if (!to.described || to.peer_access) return link;
  return {std::min(link.bandwidth / 2, kThroughHost), 2 * link.latency};
}

}  // namespace

Work& Work::operator+=(const Work& other) {
  launches += other.launches;
  matrix_flops += other.matrix_flops;
  vector_flops += other.vector_flops;
  bytes += other.bytes;
  factor_bytes += other.factor_bytes;
  products += other.products;
  result_bytes += other.result_bytes;
  return *this;
}

Work work_in(const Task& task) {
  return std::visit([](const auto& op) { return work_of(op); }, task.operation);
}

// The constants are fitted to NVIDIA's nccl-tests timings on A100, H100 and H200 hosts.
double ring_seconds(Link link, int ranks, double bytes, int passes) {
  constexpr double kHopSeconds = 0.8e-6;
  constexpr double kRampBytes = 4 << 20;  // A message of this size gets half the bandwidth.
  const double hops = passes * (ranks - 1);
  const double volume = hops * bytes / ranks;
  return hops * kHopSeconds + link.seconds(volume + std::sqrt(volume * kRampBytes));
}

double predicted_seconds(const Task& task) {
  const DeviceSpec& device = task.device->spec();
  const Speeds& speeds = device.speeds;
  if (const auto* copy = std::get_if<Copy>(&task.operation);
      copy && &copy->in.device() != &copy->out.device()) {
    return link_for_copy(copy->out.device().spec(), copy->in.device().spec())
        .seconds(bytes(copy->in));
  }
  if (const auto* collective = std::get_if<Collective>(&task.operation)) {
    const double whole = static_cast<double>(collective->bytes_per_rank());
    if (device.is_gpu() && !collective->central)
      return ring_seconds(collective->slowest_link, collective->ranks, whole, 1);
    // Each rank sends all slices but its own, one after another; a central one takes them all in.
    const auto ranks = static_cast<double>(collective->ranks);
    const double slice = whole / (collective->central ? 1 : ranks);
    return speeds.launch_seconds + (ranks - 1) * collective->slowest_link.seconds(slice);
  }
  Work work = work_in(task);
  if (!device.is_gpu()) return seconds_on_cpu(work, speeds);

  // The library's product with the input comes before its recurrence, and overlaps none of it.
  double input_flops = 0;
  if (const auto* lstm = std::get_if<LibraryLstm>(&task.operation)) {
    const auto [steps, batch, inputs, units] = lstm->shape;
    input_flops =
        work.matrix_flops * static_cast<double>(inputs) / static_cast<double>(inputs + units);
    work.matrix_flops -= input_flops;
  }
  return input_flops / speeds.flops + seconds_on_gpu(work, speeds);
}

// An estimate, as no timings cover it. The exchange takes its share of the memory's bandwidth: each
// byte that arrives is stored, read, and added to another. NCCL's kernels also hold about a fifth
// of the multiprocessors, even while they wait for a slow link.
double contention(const Task& task) {
  constexpr double kMultiprocessors = 0.2;
  constexpr double kMost = 0.9;
  const DeviceSpec& device = task.device->spec();
  if (task.lane != Lane::kExchange || !device.is_gpu()) return 0;
  const double bandwidth = device.speeds.memory_bandwidth;
  if (const auto* collective = std::get_if<Collective>(&task.operation))
    return std::clamp(3 * collective->slowest_link.bandwidth / bandwidth, kMultiprocessors, kMost);
  return std::min(work_in(task).bytes / predicted_seconds(task) / bandwidth, kMost);
}

}  // namespace nmt
