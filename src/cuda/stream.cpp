#include "src/cuda/stream.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "src/base/errors.h"
#include "src/base/range.h"
#include "src/base/units.h"
#include "src/cuda/kernels.h"
#include "src/device/device.h"

namespace nmt::cuda {
namespace {

// A step's ids and results fit many times over. Weights pass through in pieces.
constexpr int64_t kStagingBytes = 4 * kMiB;

// Spinning answers sooner, but a core for each of a large job's streams is too many.
unsigned way_to_wait(Lane lane) { return lane == Lane::kCompute ? 0 : cudaEventBlockingSync; }

}  // namespace

GpuEvent::GpuEvent(int ordinal, bool timed)
    : ordinal_(ordinal),
      event_(create_event(ordinal, timed ? cudaEventDefault : cudaEventDisableTiming)) {}

double GpuEvent::seconds_since(const Event& earlier) const {
  use_gpu(ordinal_);
  float milliseconds = 0;
  check(
      cudaEventElapsedTime(&milliseconds, static_cast<const GpuEvent&>(earlier).handle(), handle()),
      "time its work");
  return milliseconds / 1000.0;
}

void GpuEvent::synchronize() const {
  use_gpu(ordinal_);
  check(cudaEventSynchronize(handle()), "finish its work");
}

GpuStream::GpuStream(const DeviceSpec& spec, Lane lane)
    : ordinal_(spec.ordinal),
      precision_(spec.precision),
      stream_(create_stream(ordinal_, /*urgent=*/lane != Lane::kCompute)),
      drained_(create_event(ordinal_, cudaEventDisableTiming | way_to_wait(lane))),
      staging_(allocate_pinned(ordinal_, kStagingBytes)) {
  if (lane != Lane::kCompute) return;
  blas();  // Now, so that they cannot fail or allocate during a step.
  if (spec.lstm_library) cudnn_ = start_cudnn(spec, handle());
}

// Work may be left after a failure, and it uses the members.
GpuStream::~GpuStream() { cudaStreamSynchronize(handle()); }

Blas& GpuStream::blas() { return blas_ ? *blas_ : blas_.emplace(ordinal_, handle(), precision_); }

template <class Op>
void GpuStream::issue(const Op& op) {
  if constexpr (Unrolled<Op> || requires { op.first.steps; }) {
    unroll(op, [this](const auto& part) { issue(part); });
  } else if constexpr (std::is_same_v<Op, PackWeight>) {
    throw Error("a GPU cannot pack weights");
  } else {
    enqueue(op, handle());
  }
}

void GpuStream::issue(const Matmul& op) { blas().run(op); }
void GpuStream::issue(const Paired<Matmul>& op) { blas().run(op.first, &op.second); }

void GpuStream::issue(const TopK& op) {
  if (op.weight) issue(op.projection());
  enqueue(op, handle());
}

void GpuStream::issue(const LibraryLstm& op) { cudnn_->run(op); }

template <class CopyPiece>
void GpuStream::stage(int64_t bytes, const CopyPiece& copy) {
  for (int64_t done = 0; done < bytes;) {
    if (staged_bytes_ == kStagingBytes) synchronize();
    const int64_t count = std::min(bytes - done, kStagingBytes - staged_bytes_);
    copy(staging_.get() + staged_bytes_, done, count);
    staged_bytes_ += round_up(count, kAlignment);
    done += count;
  }
}

void GpuStream::issue(const Upload& op) {
  stage(op.out.bytes(), [&](std::byte* staged, int64_t done, int64_t count) {
    std::memcpy(staged, static_cast<const std::byte*>(op.host) + done, count);
    check(cudaMemcpyAsync(op.out.data() + done, staged, count, cudaMemcpyHostToDevice, handle()),
          "copy from the host");
  });
}

void GpuStream::issue(const Download& op) {
  stage(op.in.bytes(), [&](std::byte* staged, int64_t done, int64_t count) {
    check(cudaMemcpyAsync(staged, op.in.data() + done, count, cudaMemcpyDeviceToHost, handle()),
          "copy to the host");
    deliveries_.push_back({static_cast<std::byte*>(op.host) + done, staged, count});
  });
}

void GpuStream::issue(const Copy& op) {
  const auto& [out, in] = op;
  const int source = in.device().spec().ordinal;
  const int64_t element = size_of(out.type);
  if (out.device().spec().is_host) {
    check(cudaMemcpyAsync(out.data(), in.data(), out.bytes(), cudaMemcpyDeviceToHost, handle()),
          "copy to the host");
  } else if (in.device().spec().is_host) {
    check(cudaMemcpyAsync(out.data(), in.data(), out.bytes(), cudaMemcpyHostToDevice, handle()),
          "copy from the host");
  } else if (source != ordinal_) {  // Without peer access, the driver takes this through the host.
    check(cudaMemcpyPeerAsync(out.data(), ordinal_, in.data(), source, out.bytes(), handle()),
          "copy from another GPU");
  } else if (out.contiguous() && in.contiguous()) {
    check(cudaMemcpyAsync(out.data(), in.data(), out.bytes(), cudaMemcpyDeviceToDevice, handle()),
          "copy memory");
  } else {
    check(cudaMemcpy2DAsync(out.data(), out.stride * element, in.data(), in.stride * element,
                            out.cols * element, out.rows, cudaMemcpyDeviceToDevice, handle()),
          "copy memory");
  }
}

void GpuStream::run(const Operation& operation) {
  std::visit(
      [this]<class Op>(const Op& op) {
        if constexpr (std::is_same_v<Op, Collective>) {
          op.communicator->run(op, *this);
        } else {
          const auto turn = issue_together();
          issue(op);
        }
      },
      operation);
}

void GpuStream::record(Event& event) {
  const auto turn = issue_together();
  check(cudaEventRecord(static_cast<GpuEvent&>(event).handle(), handle()), "record an event");
}

void GpuStream::wait(const Event& event) {
  const auto* on_gpu = dynamic_cast<const GpuEvent*>(&event);
  if (!on_gpu) return event.synchronize();
  const auto turn = issue_together();
  check(cudaStreamWaitEvent(handle(), on_gpu->handle(), 0), "wait for an event");
}

void GpuStream::label(const char* layer) noexcept {
  if (layer == label_) return;
  if (label_) nvtxRangePop();
  if (layer) nvtxRangePushA(layer);
  label_ = layer;
}

void GpuStream::synchronize() {
  // Taken first: after a failure their destinations may be gone by the next call.
  const std::vector<Delivery> deliveries = std::exchange(deliveries_, {});
  check(cudaEventRecord(drained_.get(), handle()), "finish its work");
  check(cudaEventSynchronize(drained_.get()), "finish its work");
  for (const auto& [host, staged, bytes] : deliveries) std::memcpy(host, staged, bytes);
  staged_bytes_ = 0;
}

}  // namespace nmt::cuda
