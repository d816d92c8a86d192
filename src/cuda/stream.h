#pragma once

#include <optional>
#include <vector>

#include "src/cuda/blas.h"
#include "src/cuda/cudnn.h"
#include "src/cuda/runtime.h"
#include "src/device/backend.h"
#include "src/device/spec.h"
#include "src/ops/operation.h"

namespace nmt::cuda {

class GpuEvent final : public Event {
 public:
  GpuEvent(int ordinal, bool timed);
  double seconds_since(const Event& earlier) const override;
  void synchronize() const override;
  cudaEvent_t handle() const { return event_.get(); }

 private:
  int ordinal_;
  OwnedEvent event_;
};

// Its thread's current GPU is always this stream's.
class GpuStream final : public Stream {
 public:
  GpuStream(const DeviceSpec& spec, Lane lane);
  ~GpuStream() override;

  void run(const Operation& operation) override;
  void record(Event& event) override;
  void wait(const Event& event) override;
  void synchronize() override;
  void label(const char* layer) noexcept override;

  cudaStream_t handle() const { return stream_.get(); }
  int ordinal() const { return ordinal_; }

 private:
  // A download that is in the staging area once the stream has been synchronised.
  struct Delivery {
    std::byte* host;
    const std::byte* staged;
    int64_t bytes;
  };

  template <class Op>
  void issue(const Op& op);
  void issue(const Matmul& op);
  void issue(const Paired<Matmul>& op);
  void issue(const TopK& op);
  void issue(const LibraryLstm& op);
  void issue(const Upload& op);
  void issue(const Download& op);
  void issue(const Copy& op);

  // Calls copy(staged, done, count) for each piece of a transfer, with pinned memory to hold it.
  template <class CopyPiece>
  void stage(int64_t bytes, const CopyPiece& copy);
  Blas& blas();

  int ordinal_;
  Precision precision_;
  OwnedStream stream_;
  OwnedEvent drained_;
  PinnedMemory staging_;
  int64_t staged_bytes_ = 0;
  std::vector<Delivery> deliveries_;
  std::optional<Blas> blas_;
  std::unique_ptr<LstmRunner> cudnn_;
  const char* label_ = nullptr;
};

}  // namespace nmt::cuda
