// Every byte of a device's memory comes from its pool, which counts it and enforces the cap.
#pragma once

#include <memory>

#include "src/device/tensor.h"

namespace nmt {

class Pool;

constexpr int64_t kAlignment = 256;  // bytes

// A tensor that outlives programs, such as weights. Its contents start undefined.
class Allocation {
 public:
  Allocation() = default;
  const Tensor& tensor() const { return tensor_; }
  // Some of its columns. The memory lives as long as any part does.
  Allocation part(int64_t first, int64_t count) const;

 private:
  friend class Pool;

  std::shared_ptr<Buffer> buffer_;
  Tensor tensor_;
};

// Used only while no program is running. Going over the limit throws OutOfMemory.
class Pool {
 public:
  Pool(Device& device, int64_t limit) : device_(device), limit_(limit) {}

  Allocation allocate(int64_t rows, int64_t cols, DataType type = DataType::kFloat32);
  // In the host's pool: a row that `partner` can copy to and from.
  Allocation allocate_pinned(Device& partner, int64_t cols, DataType type = DataType::kFloat32);

  // The block in which a program's temporaries lie. It grows on demand and keeps no contents.
  std::byte* workspace(int64_t bytes);
  int64_t workspace_bytes() const { return bytes_in(workspace_); }
  void release_workspace() { workspace_ = {}; }

  // Takes a block for good. Workspaces that fit lie at its start and later allocations at its end,
  // so the pool does not grow, and a temporary's address does not change.
  void reserve(int64_t bytes) {
    reserve_ = {};  // Nothing may be on loan from an earlier one.
    reserve_ = take(bytes);
  }

  int64_t limit() const { return limit_; }
  // All but the workspace and the free part of the reserve.
  int64_t allocated() const { return held_ - workspace_bytes() - reserve_left(); }
  int64_t peak() const { return peak_; }

 private:
  using Block = std::shared_ptr<Buffer>;

  static int64_t bytes_in(const Block& block) { return block ? block->bytes : 0; }
  int64_t reserve_left() const { return bytes_in(reserve_) - lent_; }
  static Allocation tensor_in(Block block, int64_t rows, int64_t cols, DataType type);
  Block take(int64_t bytes, Device* pinned_for = nullptr);  // from the device
  Block lend(int64_t bytes);                                // from the reserve

  Device& device_;
  int64_t limit_;
  int64_t held_ = 0;
  int64_t peak_ = 0;
  int64_t lent_ = 0;  // It is used again only when all loans are back.
  int loans_ = 0;
  Block workspace_, reserve_;
};

}  // namespace nmt
