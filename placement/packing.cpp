#include "placement/packing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "src/base/random.h"

namespace nmt {
namespace {

// The indices from 0 to count - 1, by ascending key.
std::vector<int> sorted_by(size_t count, const auto& key) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, key);
  return order;
}

// Places the largest layers first, each on the emptiest device first.
class Packer {
 public:
  Packer(const Demand& demand, int shards)
      : demand_(demand),
        shards_(shards > 0 ? shards : demand.capacities.size()),
        bound_(fullness_bound(demand)),
        order_(sorted_by(demand.layers.size(), [&](int i) { return -demand.layers[i].each; })),
        divided_(std::ranges::max(demand.layers, {}, &Demand::Layer::shards).shards > 1),
        loads_(demand.capacities.size()),
        layer_devices_(demand.layers.size()) {}

  Packing run() && {
    place(0, 0);
    best_.least_fullness = work_left_ > 0 ? best_fullness_ : bound_;
    std::ranges::sort(best_.shard_devices);
    return std::move(best_);
  }

 private:
  static constexpr double kRounding = 1 + 1e-9;

  // The devices that should hold the vocabulary if none may pass this fullness.
  std::vector<int> roomiest(double fullness) const {
    std::vector<int> devices = sorted_by(loads_.size(), [&](int d) {
      return std::pair(loads_[d] > 0, loads_[d] - fullness * demand_.capacities[d]);
    });
    devices.resize(shards_);
    return devices;
  }

  double level_of(const std::vector<int>& devices) const {
    double amount = demand_.vocabulary;
    double capacity = 0;
    for (const int device : devices) {
      amount += loads_[device];
      capacity += demand_.capacities[device];
    }
    return amount / capacity;
  }

  // Layers of equal size are interchangeable. So are devices of equal capacity, unless a layer's
  // shards need neighbours.
  bool is_new(size_t placed) {
    uint64_t key = placed;
    for (size_t d = 0; d < loads_.size(); ++d) {
      key +=
          derive_key(derive_key(divided_ ? d : 0, std::bit_cast<uint64_t>(demand_.capacities[d])),
                     std::bit_cast<uint64_t>(loads_[d]));
    }
    return seen_.insert(key).second;
  }

  void finish(double fullest) {
    std::vector<int> devices = roomiest(std::max(fullest, bound_));
    while (level_of(roomiest(level_of(devices))) * kRounding < level_of(devices))
      devices = roomiest(level_of(devices));
    const double fullness = std::max(fullest, level_of(devices));
    if (fullness >= best_fullness_) return;
    best_fullness_ = fullness;
    best_ = {layer_devices_, std::move(devices)};
  }

  void place(size_t placed, double fullest) {
    size_t left = 0;  // shards of layers
    for (size_t i = placed; i < order_.size(); ++i) left += demand_.layers[order_[i]].shards;
    if (static_cast<size_t>(std::ranges::count(loads_, 0.0)) > shards_ + left || !is_new(placed))
      return;
    work_left_ -= std::ssize(loads_);
    if (left == 0) return finish(fullest);
    if (std::isfinite(best_fullness_) && shards_ < loads_.size() &&
        level_of(roomiest(best_fullness_)) >= best_fullness_ &&
        std::ranges::count(demand_.capacities, demand_.capacities[0]) == std::ssize(loads_)) {
      return;  // The vocabulary already lacks room.
    }
    const int layer = order_[placed];
    const auto level = [&](int d) { return demand_.level_with(demand_.layers[layer], loads_, d); };
    for (const int device : sorted_by(loads_.size(), level)) {
      const double fullness = std::max(fullest, level(device));
      if (std::max(fullness, bound_) * kRounding >= best_fullness_ ||
          (work_left_ <= 0 && std::isfinite(best_fullness_))) {
        return;
      }
      const std::vector<double> before = loads_;
      demand_.layers[layer].add_to(loads_, device);
      layer_devices_[layer] = device;
      place(placed + 1, fullness);
      loads_ = before;
    }
  }

  const Demand& demand_;
  size_t shards_;
  double bound_;
  std::vector<int> order_;
  bool divided_;
  std::vector<double> loads_;
  std::vector<int> layer_devices_;
  std::unordered_set<uint64_t> seen_;
  int64_t work_left_ = 100'000;  // devices looked at; about 10 ms
  Packing best_;
  double best_fullness_ = INFINITY;
};

}  // namespace

void Demand::Layer::add_to(std::vector<double>& sums, int device) const {
  for (int k = 0; k < shards; ++k) sums[(device + k) % sums.size()] += each;
}

double Demand::of_layers() const {
  double sum = 0;
  for (const Layer layer : layers) sum += layer.whole();
  return sum;
}

double Demand::level_with(Layer layer, const std::vector<double>& sums, int device) const {
  double level = 0;
  for (int k = 0; k < layer.shards; ++k) {
    const size_t d = (device + k) % sums.size();
    level = std::max(level, (sums[d] + layer.each) / capacities[d]);
  }
  return level;
}

std::vector<double> Demand::by_device(const std::vector<int>& layer_devices) const {
  std::vector<double> sums = others;
  sums.resize(capacities.size());
  for (size_t i = 0; i < layers.size(); ++i) layers[i].add_to(sums, layer_devices[i]);
  return sums;
}

std::vector<double> water_fill(const Demand& demand, const std::vector<int>& layer_devices,
                               const std::vector<int>& shard_devices) {
  const std::vector<double> base = demand.by_device(layer_devices);
  std::vector<double> shares(shard_devices.size());
  double level = INFINITY;
  for (size_t round = 0; round <= shares.size(); ++round) {
    double amount = demand.vocabulary;
    double capacity = 0;
    for (const int device : shard_devices) {
      if (base[device] / demand.capacities[device] >= level) continue;
      amount += base[device];
      capacity += demand.capacities[device];
    }
    if (amount / capacity >= level) break;
    level = amount / capacity;
  }
  for (size_t k = 0; k < shares.size(); ++k) {
    const int device = shard_devices[k];
    shares[k] = std::max(0.0, level * demand.capacities[device] - base[device]) / demand.vocabulary;
  }
  return shares;
}

double fullness_bound(const Demand& demand) {
  std::vector<double> capacities = demand.capacities;
  std::ranges::sort(capacities, std::greater());
  double bound = (demand.of_layers() + demand.vocabulary) /
                 std::accumulate(capacities.begin(), capacities.end(), 0.0);
  for (const auto [each, shards] : demand.layers)
    bound = std::max(bound, each / capacities[shards - 1]);
  return bound;
}

Packing pack(const Demand& demand, int shards) {
  Packing packing = Packer(demand, shards).run();
  if (shards > 0) return packing;
  // Any number of shards means all devices, less those that water_fill does not reach.
  const std::vector<double> shares =
      water_fill(demand, packing.layer_devices, packing.shard_devices);
  std::erase_if(packing.shard_devices, [&](int device) { return shares[device] == 0; });
  return packing;
}

}  // namespace nmt
