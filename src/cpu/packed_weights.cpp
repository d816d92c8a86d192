#include "src/cpu/packed_weights.h"

#include "src/cpu/int8_weight.h"
#include "src/device/pool.h"

namespace nmt::cpu {

void PackedWeights::add(std::span<const Tensor> weights, Precision precision,
                        const Backend::Allocate& allocate) {
  if (precision == Precision::kBf16) return;  // oneDNN's layout depends on the number of rows.
  std::map<Key, Entry> entries;
  for (const Tensor& weight : weights) {
    entries[key_of(weight)].copy =
        precision == Precision::kInt8 ? int8_weight(weight) : fp32_weight(weight);
  }
  int64_t bytes = 0;
  for (const auto& [key, entry] : entries) bytes += round_up(entry.copy->bytes(), kAlignment);
  std::byte* room = allocate(bytes);
  if (room == nullptr) return;
  for (auto& [key, entry] : entries) {
    entry.room = room;
    room += round_up(entry.copy->bytes(), kAlignment);
  }
  entries_ = std::move(entries);
}

const PackedWeight* PackedWeights::find(const Tensor& weight) {
  const auto found = entries_.find(key_of(weight));
  if (found == entries_.end()) return nullptr;
  Entry& entry = found->second;
  if (!entry.packed) entry.copy->pack(weight, entry.room);
  entry.packed = true;
  return entry.copy.get();
}

bool PackedWeights::multiply(const Matmul& op) {
  const PackedWeight* weight = find(op.right);
  if (weight == nullptr) return false;
  weight->multiply(op);
  return true;
}

}  // namespace nmt::cpu
