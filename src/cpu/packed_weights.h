// Copies of weights that no longer change, laid out once for all the products that read them.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "src/device/backend.h"
#include "src/device/spec.h"
#include "src/ops/linear.h"

namespace nmt::cpu {

class PackedWeight;

// One device's.
class PackedWeights {
 public:
  // As Backend::pack_weights.
  void add(std::span<const Tensor> weights, Precision precision, const Backend::Allocate& allocate);

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  // The weight's copy, or null. The first call packs it, on the device's threads.
  const PackedWeight* find(const Tensor& weight);
  // Does nothing, and returns false, if the right factor has no copy.
  bool multiply(const Matmul& op);

 private:
  using Key = std::tuple<const Buffer*, int64_t, int64_t, int64_t>;
  static Key key_of(const Tensor& view) { return {view.buffer, view.offset, view.rows, view.cols}; }

  struct Entry {
    std::shared_ptr<PackedWeight> copy;
    std::byte* room = nullptr;
    bool packed = false;
  };
  std::map<Key, Entry> entries_;
};

}  // namespace nmt::cpu
