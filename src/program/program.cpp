#include "src/program/program.h"

#include <utility>

#include "src/base/errors.h"
#include "src/device/float16.h"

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
  Buffer& buffer = temporaries_.emplace_back(Buffer{
      .device = &device, .bytes = bytes, .temporary = static_cast<int>(temporaries_.size())});
  return {.buffer = &buffer, .rows = rows, .cols = cols, .stride = cols, .type = type};
}

Tensor Program::zeros(Device& device, int64_t rows, int64_t cols) {
  const Tensor tensor = temporary(device, rows, cols);
  add(Zero{tensor});
  return tensor;
}

Tensor Program::upload(Device& device, std::span<const int32_t> values) {
  return upload_bytes(device, std::as_bytes(values), DataType::kInt32);
}

Tensor Program::upload_floats(Device& device, std::span<const float> values, DataType type) {
  return upload_bytes(device, to_storage(values, type), type);
}

std::byte* Program::host_memory(size_t bytes) {
  return host_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
}

// The first values record an Upload, and later ones lengthen it.
Tensor Program::upload_bytes(Device& device, std::span<const std::byte> bytes, DataType type) {
  constexpr int64_t kGrain = 16;  // bytes
  constexpr int64_t kWord = sizeof(int32_t);
  const auto [entry, is_new] =
      uploads_.try_emplace({&device, traits.micro_batch}, UploadBatch{tasks_.size()});
  if (is_new) {
    const TaskTraits own =
        std::exchange(traits, {.label = traits.label, .micro_batch = traits.micro_batch});
    add(Upload{.out = temporary(device, 1, kGrain / kWord, DataType::kInt32)});
    traits = own;
  }
  Task& task = tasks_[entry->second.task];
  auto& [out, host] = std::get<Upload>(task.operation);
  const int64_t start = is_new ? 0 : out.bytes();
  const int64_t end = std::max(start + round_up(std::ssize(bytes), kGrain), kGrain);
  out.cols = out.stride = end / kWord;
  out.buffer->bytes = round_up(end, kAlignment);
  task.accesses.front().bytes.end = end;
  if (!device.dry()) {
    entry->second.host.resize(end);
    std::ranges::copy(bytes, entry->second.host.begin() + start);
    host = entry->second.host.data();
  }
  const int64_t count = std::ssize(bytes) / size_of(type);
  return {.buffer = out.buffer,
          .offset = start / size_of(type),
          .rows = 1,
          .cols = count,
          .stride = count,
          .type = type};
}

Tensor Program::contiguous(const Tensor& tensor) {
  if (tensor.contiguous()) return tensor;
  const Tensor copy = temporary_like(tensor);
  add(Copy{.out = copy, .in = tensor});
  return copy;
}

Tensor Program::on(Device& device, const Tensor& tensor) {
  if (&tensor.device() == &device) return tensor;
  const Tensor copy = temporary(device, tensor.rows, tensor.cols, tensor.type);
  add(Copy{.out = copy, .in = contiguous(tensor)});
  return copy;
}

void Program::add(Operation operation) {
  check_shapes(operation);
  if (const auto* product = std::get_if<Matmul>(&operation); product && product->depth() == 0) {
    if (!product->accumulate) add(Zero{product->out});
    return;
  }
  if (const auto* sums = std::get_if<ColumnSums>(&operation); sums && sums->in.rows == 0) {
    if (!sums->accumulate) add(Zero{sums->out});
    return;
  }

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
  });
  if (crosses_devices && !std::holds_alternative<Copy>(task.operation) &&
      !std::holds_alternative<Collective>(task.operation)) {
    throw Error("an operation of '{}' on {} uses another device's memory without a copy",
                traits.label, task.device->name());
  }
  if (!has_elements) return;
  if (crosses_devices && task.device->spec().is_host)
    task.device = &std::get<Copy>(task.operation).in.device();
  task.lane = choose_lane(task, crosses_devices);
  tasks_.push_back(std::move(task));
}

}  // namespace nmt
