#include "src/program/program.h"

#include "src/base/errors.h"

namespace nmt {
namespace {

// From a view's first byte to its last, gaps between rows included.
Range bytes_spanned(const Tensor& tensor) {
  const int64_t end = tensor.offset + (tensor.rows - 1) * tensor.stride + tensor.cols;
  return {tensor.offset * size_of(tensor.type), end * size_of(tensor.type)};
}

Lane choose_lane(const Task& task, bool crosses_devices) {
  if (std::holds_alternative<Collective>(task.operation)) return Lane::kExchange;
  // A CPU has no copy engine: another lane would only take cores from the computation.
  if (!task.device->spec().is_gpu()) return Lane::kCompute;
  if (task.traits.exchange) return Lane::kExchange;
  return crosses_devices ? Lane::kTransfer : Lane::kCompute;
}

}  // namespace

Tensor Program::temporary(Device& device, int64_t rows, int64_t cols, DataType type) {
  const int64_t bytes = round_up(rows * cols * size_of(type), kAlignment);
  Buffer& buffer = temporaries_.emplace_back(Buffer{.device = &device, .bytes = bytes});
  return {.buffer = &buffer, .rows = rows, .cols = cols, .stride = cols, .type = type};
}

Tensor Program::zeros(Device& device, int64_t rows, int64_t cols) {
  const Tensor tensor = temporary(device, rows, cols);
  add(Zero{tensor});
  return tensor;
}

Tensor Program::upload(Device& device, std::span<const int32_t> values) {
  return upload_bytes(temporary(device, 1, std::ssize(values), DataType::kInt32),
                      std::as_bytes(values));
}

Tensor Program::upload_floats(Device& device, std::span<const float> values) {
  return upload_bytes(temporary(device, 1, std::ssize(values)), std::as_bytes(values));
}

std::byte* Program::host_memory(size_t bytes) {
  return host_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
}

Tensor Program::upload_bytes(const Tensor& out, std::span<const std::byte> bytes) {
  std::byte* host = nullptr;  // A dry device never reads it.
  if (!out.device().dry()) {
    host = host_memory(bytes.size());
    std::copy(bytes.begin(), bytes.end(), host);
  }
  add(Upload{.out = out, .host = host});
  return out;
}

Tensor Program::on(Device& device, const Tensor& tensor) {
  if (&tensor.device() == &device) return tensor;
  Tensor source = tensor;
  if (!tensor.contiguous()) {
    source = temporary_like(tensor);
    add(Copy{.out = source, .in = tensor});
  }
  const Tensor copy = temporary(device, tensor.rows, tensor.cols, tensor.type);
  add(Copy{.out = copy, .in = source});
  return copy;
}

// Tensor cores want rows that start on 16-byte boundaries.
Tensor Program::narrow_temporary(Device& device, int64_t rows, int64_t cols) {
  return temporary(device, rows, round_up(cols, 8), DataType::kBfloat16).slice_cols(0, cols);
}

Tensor Program::narrowed(const Tensor& tensor) {
  for (const auto& [original, copy] : narrowed_[tensor.buffer]) {
    const int64_t skipped = tensor.offset - original.offset;
    if (original.cols == tensor.cols && original.stride == tensor.stride &&
        bytes_spanned(original).covers(bytes_spanned(tensor)) && skipped % tensor.stride == 0) {
      return copy.slice_rows(skipped / tensor.stride, tensor.rows);
    }
  }
  const Tensor copy = narrow_temporary(tensor.device(), tensor.rows, tensor.cols);
  add(Narrow{.out = copy, .in = tensor});
  narrowed_[tensor.buffer].push_back({tensor, copy});
  return copy;
}

void Program::narrow_factors(Operation& operation) {
  const auto is_narrow = [](const Tensor& result) {
    return result.size() > 0 && result.device().spec().precision == Precision::kBf16;
  };
  std::visit(
      [&]<class Op>(Op& op) {
        if constexpr (std::is_same_v<Op, Matmul>) {
          if (!is_narrow(op.out)) return;
          op.left = narrowed(op.left);
          op.right = narrowed(op.right);
        } else if constexpr (Unrolled<Op>) {
          if (!is_narrow(op.gates)) return;
          op.weight_hh = narrowed(op.weight_hh);
          op.narrowed = narrow_temporary(op.gates.device(), op.steps.batch, op.passed_on());
        }
      },
      operation);
}

void Program::add(Operation operation) {
  check_shapes(operation);
  if (const auto* product = std::get_if<Matmul>(&operation); product && product->depth() == 0) {
    if (!product->accumulate) add(Zero{product->out});
    return;
  }
  if (const auto* sums = std::get_if<AddColumnSums>(&operation); sums && sums->in.rows == 0) return;
  if (narrow) narrow_factors(operation);

  Task task{.operation = std::move(operation), .traits = traits};
  task.accesses.reserve(4);
  bool has_elements = false;
  bool crosses_devices = false;
  for_each_tensor(task.operation, [&](const Tensor& tensor, bool writes) {
    if (!task.device) {  // The first tensor is the main result, and decides where the task runs.
      task.device = &tensor.device();
      has_elements = tensor.size() > 0;
    }
    crosses_devices |= &tensor.device() != task.device;
    if (tensor.size() == 0) return;
    task.accesses.push_back({tensor.buffer, bytes_spanned(tensor), writes});
    if (const auto copies = narrowed_.find(tensor.buffer); writes && copies != narrowed_.end()) {
      std::erase_if(copies->second, [&](const Narrowed& stale) {
        return bytes_spanned(stale.original).overlaps(bytes_spanned(tensor));
      });
    }
  });
  if (crosses_devices && !std::holds_alternative<Copy>(task.operation) &&
      !std::holds_alternative<Collective>(task.operation)) {
    throw Error("an operation of '{}' on {} uses another device's memory without a copy",
                traits.label, task.device->name());
  }
  if (!has_elements) return;
  task.lane = choose_lane(task, crosses_devices);
  tasks_.push_back(std::move(task));
}

}  // namespace nmt
