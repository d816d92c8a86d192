// A program is work for any number of devices, written down as if for one thread. Nothing runs
// while it is recorded. What may overlap is worked out later, from the tensors that each operation
// reads and writes, and the result is always that of running the operations in the recorded order.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "src/base/range.h"
#include "src/device/backend.h"
#include "src/device/device.h"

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
  int wave = 0;             // the micro-batch; earlier waves go first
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
  Tensor zeros(Device& device, int64_t rows, int64_t cols);

  // Checks the operation and appends it, unless it is empty.
  void add(Operation operation);

  // A [1, n] tensor of the values, which are copied.
  Tensor upload(Device& device, std::span<const int32_t> values);
  Tensor upload_floats(Device& device, std::span<const float> values);

  // The tensor itself if it is on `device`, else a copy there.
  Tensor on(Device& device, const Tensor& tensor);

  // Host memory that holds the tensor's values once the program has run, for as long as the
  // program, or the schedule made of it, lives.
  template <class T = float>
  std::span<const T> download(const Tensor& tensor) {
    std::byte* host = host_memory(tensor.bytes());
    add(Download{.host = host, .in = tensor});
    return {reinterpret_cast<const T*>(host), static_cast<size_t>(tensor.size())};
  }

  TaskTraits traits;   // given to the operations added from now on
  int max_waves = 1;   // that may be under way at once: more fill a pipeline, but take memory
  bool narrow = true;  // whether a bf16 device narrows factors; if not, it multiplies them in tf32
  bool defer = false;  // whether deferrable work waits for a gap, which takes memory too

  std::vector<Task>& tasks() { return tasks_; }
  const std::vector<Task>& tasks() const { return tasks_; }
  std::deque<Buffer>& temporaries() { return temporaries_; }
  const std::deque<Buffer>& temporaries() const { return temporaries_; }

  Program() = default;
  Program(Program&&) = default;  // Moving keeps the addresses of buffers; copying would not.
  Program& operator=(Program&&) = default;

 private:
  struct Narrowed {
    Tensor original, copy;
  };

  // Left untouched, so that a program that never runs costs no pages for its downloads.
  std::byte* host_memory(size_t bytes);
  Tensor upload_bytes(const Tensor& out, std::span<const std::byte> bytes);
  // Where products are in bf16, gives the operation such copies of its factors.
  void narrow_factors(Operation& operation);
  // A copy serves every product until its original is written to.
  Tensor narrowed(const Tensor& tensor);
  Tensor narrow_temporary(Device& device, int64_t rows, int64_t cols);

  std::unordered_map<const Buffer*, std::vector<Narrowed>> narrowed_;
  std::vector<Task> tasks_;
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
