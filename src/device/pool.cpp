#include "src/device/pool.h"

#include "src/base/errors.h"
#include "src/base/range.h"
#include "src/base/units.h"
#include "src/device/backend.h"
#include "src/device/device.h"

namespace nmt {

Allocation Allocation::part(int64_t first, int64_t count) const {
  Allocation part = *this;
  part.tensor_ = tensor_.slice_cols(first, count);
  return part;
}

Allocation Pool::tensor_in(Block block, int64_t rows, int64_t cols, DataType type) {
  Allocation allocation;
  allocation.tensor_ = {
      .buffer = block.get(), .rows = rows, .cols = cols, .stride = cols, .type = type};
  allocation.buffer_ = std::move(block);
  return allocation;
}

Allocation Pool::allocate(int64_t rows, int64_t cols, DataType type) {
  const int64_t bytes = round_up(rows * cols * size_of(type), kAlignment);
  return tensor_in(reserve_ && bytes <= reserve_left() ? lend(bytes) : take(bytes), rows, cols,
                   type);
}

Allocation Pool::allocate_pinned(Device& partner, int64_t cols, DataType type) {
  return tensor_in(take(round_up(cols * size_of(type), kAlignment), &partner), 1, cols, type);
}

Pool::Block Pool::lend(int64_t bytes) {
  lent_ += bytes;
  ++loans_;
  return {new Buffer{&device_, bytes, reserve_->address + reserve_left()}, [this](Buffer* buffer) {
            if (--loans_ == 0) lent_ = 0;
            delete buffer;
          }};
}

Pool::Block Pool::take(int64_t bytes, Device* pinned_for) {
  if (held_ + bytes > limit_) release_workspace();
  if (held_ + bytes > limit_) {
    throw OutOfMemory(
        "{} holds {} and needs {} more, but its limit is {}; add devices, raise --memory-limit or "
        "--micro-batches, or lower --batch-size",
        device_.name(), format_bytes(held_), format_bytes(bytes), format_bytes(limit_));
  }
  const bool is_real = bytes > 0 && !device_.dry();
  const auto pinned =
      is_real && pinned_for ? pinned_for->backend().allocate_pinned(bytes) : nullptr;
  Block block(new Buffer{&device_, bytes, pinned.get()}, [this, pinned](Buffer* buffer) {
    if (buffer->address && !pinned) device_.backend().release(buffer->address, buffer->bytes);
    held_ -= buffer->bytes;
    delete buffer;
  });
  held_ += bytes;
  if (is_real && !pinned) {
    block->address = device_.backend().allocate(bytes);
    if (!block->address) {
      throw OutOfMemory(
          "{} refused {} with only {} in use; stop other programs that use it, or give "
          "--memory-limit what it really has free",
          device_.name(), format_bytes(bytes), format_bytes(held_ - bytes));
    }
  }
  peak_ = std::max(peak_, held_);
  return block;
}

std::byte* Pool::workspace(int64_t bytes) {
  if (reserve_ && bytes <= reserve_left()) return reserve_->address;
  if (!workspace_ || workspace_->bytes < bytes) {
    release_workspace();
    workspace_ = take(round_up(bytes, kAlignment));
  }
  return workspace_->address;
}

}  // namespace nmt
