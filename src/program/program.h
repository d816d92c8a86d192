// A program is work for any number of devices, written down as if for one thread. Nothing runs
// while it is recorded. What may overlap is worked out later, from the tensors that each operation
// reads and writes, and the result is always that of running the operations in the recorded order.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "src/base/range.h"
#include "src/device/backend.h"
#include "src/device/device.h"
#include "src/ops/operation.h"

namespace nmt {

struct Access {
  const Buffer* buffer = nullptr;
  Range bytes;
  bool writes = false;
};

// What the scheduler and the reports should know about the operations being recorded.
struct TaskTraits {
  const char* label = "";  // the layer; the text must outlive the program
  bool backward = false;
  int micro_batch = 0;      // earlier ones go first
  bool deferrable = false;  // nothing waits for it soon, so it may fill a gap
  bool exchange = false;    // it runs on the exchange lane
};

struct Task {
  Operation operation;
  TaskTraits traits;
  Device* device = nullptr;
  Lane lane = Lane::kCompute;
  std::vector<Access> accesses;

  // Numbers the streams of all the job's devices.
  int stream() const { return device->index() * kLanesPerDevice + static_cast<int>(lane); }
};

class Program {
 public:
  // A tensor that takes memory only from its first use to its last. Its contents start undefined.
  Tensor temporary(Device& device, int64_t rows, int64_t cols, DataType type = DataType::kFloat32);
  Tensor temporary_like(const Tensor& like) {
    return temporary(like.device(), like.rows, like.cols, like.type);
  }
  // A temporary of the device's storage type.
  Tensor activation(Device& device, int64_t rows, int64_t cols) {
    return temporary(device, rows, cols, device.storage_type());
  }
  Tensor zeros(Device& device, int64_t rows, int64_t cols);

  // Checks the operation and appends it, unless it is empty.
  void add(Operation operation);

  // Marks a sum as written by this program, and returns whether it already was. So its first term
  // overwrites it and the others accumulate, and no sum needs zeroing.
  bool mark_written(const Tensor& sum) { return !sums_.emplace(sum.buffer, sum.offset).second; }

  // A [1, n] tensor of the values, which are copied. All of a micro-batch's values for one device
  // travel together.
  Tensor upload(Device& device, std::span<const int32_t> values);
  Tensor upload_floats(Device& device, std::span<const float> values,
                       DataType type = DataType::kFloat32);

  // The tensor itself if it is contiguous, else a copy that is.
  Tensor contiguous(const Tensor& tensor);
  // The tensor itself if it is on `device`, else a copy there.
  Tensor on(Device& device, const Tensor& tensor);

  // Host memory that holds the tensor's values once the program has run, for as long as the
  // program, or the schedule made of it, lives.
  template <class T = float>
  std::span<const T> download(const Tensor& tensor) {
    std::byte* host = host_memory(tensor.bytes());
    add(Download{.host = host, .in = tensor});
    return {reinterpret_cast<const T*>(host), static_cast<size_t>(tensor.bytes()) / sizeof(T)};
  }

  TaskTraits traits;      // given to the operations added from now on
  int max_in_flight = 1;  // that may be under way at once: more fill a pipeline, but take memory
  bool defer = false;     // whether deferrable work waits for a gap, which takes memory too
  bool padded =
      false;  // whether sizes that follow a batch's ids are rounded up, so that they repeat

  std::deque<Task>& tasks() { return tasks_; }
  const std::deque<Task>& tasks() const { return tasks_; }
  std::deque<Buffer>& temporaries() { return temporaries_; }
  const std::deque<Buffer>& temporaries() const { return temporaries_; }

  Program() = default;
  Program(Program&&) = default;  // Moving keeps the addresses of buffers; copying would not.
  Program& operator=(Program&&) = default;

 private:
  struct UploadBatch {
    size_t task = 0;
    std::vector<std::byte> host;  // empty for a dry device, which never reads it
  };

  // Left untouched, so that a program that never runs costs no pages for its downloads.
  std::byte* host_memory(size_t bytes);
  Tensor upload_bytes(Device& device, std::span<const std::byte> bytes, DataType type);

  std::map<std::pair<const Device*, int>, UploadBatch> uploads_;  // by device and micro-batch
  std::set<std::pair<const Buffer*, int64_t>> sums_;              // begun, by buffer and offset
  std::deque<Task> tasks_;  // A task is 1 KB, too much to move as a vector grows.
  std::deque<Buffer> temporaries_;
  std::vector<std::unique_ptr<std::byte[]>> host_;
};

// Calls visit(tensor, is_written) for each tensor of the operation that is present.
template <class Visit>
void for_each_tensor(Operation& operation, const Visit& visit) {
  std::visit(
      [&](auto& op) {
        for (Tensor* tensor : op.writes()) {
          if (*tensor) visit(*tensor, true);
        }
        for (Tensor* tensor : op.reads()) {
          if (*tensor) visit(*tensor, false);
        }
      },
      operation);
}

}  // namespace nmt
