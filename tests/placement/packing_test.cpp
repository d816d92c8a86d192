#include "placement/packing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "src/base/random.h"

namespace nmt {
namespace {

double fullness_of(const Demand& demand, const std::vector<int>& layer_devices,
                   const std::vector<int>& shard_devices) {
  std::vector<double> loads = demand.by_device(layer_devices);
  const std::vector<double> shares = water_fill(demand, layer_devices, shard_devices);
  for (size_t k = 0; k < shares.size(); ++k)
    loads[shard_devices[k]] += shares[k] * demand.vocabulary;
  std::ranges::transform(loads, demand.capacities, loads.begin(), std::divides());
  return std::ranges::max(loads);
}

// Over every place for every layer, and every set of shards that leaves no device without work.
double least_by_exhaustion(const Demand& demand, int shards) {
  const auto devices = static_cast<int>(demand.capacities.size());
  double least = INFINITY;
  std::vector<int> places(demand.layers.size());
  for (int number = 0; number < std::pow(devices, places.size()); ++number) {
    unsigned with_layers = 0;
    for (int i = 0, rest = number; i < std::ssize(places); ++i, rest /= devices) {
      places[i] = rest % devices;
      for (int k = 0; k < demand.layers[i].shards; ++k)
        with_layers |= 1U << (places[i] + k) % devices;
    }
    for (unsigned set = 1; set < 1U << devices; ++set) {
      if ((shards > 0 && std::popcount(set) != shards) ||
          std::popcount(set | with_layers) < devices) {
        continue;
      }
      std::vector<int> shard_devices;
      for (int device = 0; device < devices; ++device) {
        if (set >> device & 1) shard_devices.push_back(device);
      }
      least = std::min(least, fullness_of(demand, places, shard_devices));
    }
  }
  return least;
}

TEST(Packing, MatchesExhaustiveSearch) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    auto between = [seed, count = 0](int least, int most) mutable {
      return least + static_cast<int>(derive_key(seed, count++) % (most - least + 1));
    };
    Demand demand{.layers = std::vector<Demand::Layer>(between(3, 5)),
                  .vocabulary = 1.0 * between(1, 20),
                  .capacities = std::vector<double>(between(2, 4))};
    for (Demand::Layer& layer : demand.layers)
      layer = {1.0 * between(1, 9), seed % 3 == 0 ? between(1, 2) : 1};
    for (double& capacity : demand.capacities) capacity = seed % 2 == 0 ? 10 : between(3, 20);
    const int shards = between(0, static_cast<int>(demand.capacities.size()));
    const Packing packing = pack(demand, shards);
    const double least = least_by_exhaustion(demand, shards);
    EXPECT_NEAR(fullness_of(demand, packing.layer_devices, packing.shard_devices), least, 1e-6)
        << seed;
    EXPECT_NEAR(packing.least_fullness, least, 1e-6) << seed;
  }
}

TEST(Packing, GivesASoundBoundWhenItStopsEarly) {
  Demand demand{.vocabulary = 1, .capacities = std::vector<double>(7, 1e6)};
  for (int i = 0; i < 60; ++i) demand.layers.push_back({1e5 + derive_key(1, i) % 10'000});
  const Packing packing = pack(demand, 0);
  EXPECT_EQ(packing.least_fullness, fullness_bound(demand));
  EXPECT_LT(fullness_of(demand, packing.layer_devices, packing.shard_devices),
            1.05 * packing.least_fullness);
}

}  // namespace
}  // namespace nmt
