// Bin packing of layers and a divisible vocabulary onto a group of devices.
#pragma once

#include <vector>

namespace nmt {

// A quantity to spread over the group: what each layer and the vocabulary bring, and how much of it
// each device can take.
struct Demand {
  // A layer's shards lie on its device and the following ones, round the group.
  struct Layer {
    double each = 0;
    int shards = 1;

    double whole() const { return each * shards; }
    void add_to(std::vector<double>& sums, int device) const;
  };

  std::vector<Layer> layers;
  double vocabulary = 0;
  std::vector<double> capacities;
  std::vector<double> others;  // by device: what it bears besides; may be empty

  double of_layers() const;
  std::vector<double> by_device(const std::vector<int>& layer_devices) const;
  // The fullness of the fullest device that the layer would lie on.
  double level_with(Layer layer, const std::vector<double>& sums, int device) const;
};

// Spreads the vocabulary over these devices until they are equally full. Returns each one's share
// of it.
std::vector<double> water_fill(const Demand& demand, const std::vector<int>& layer_devices,
                               const std::vector<int>& shard_devices);

// Fullness is the largest share of a device's capacity that is taken.
struct Packing {
  std::vector<int> layer_devices;
  std::vector<int> shard_devices;  // ascending; none if some device would be left without work
  double least_fullness = 0;       // No packing has less.
};

// The packing of least fullness with so many shards (0: any number), by branch and bound. If that
// would take long, it is the best that was found.
Packing pack(const Demand& demand, int shards);

// A bound on that fullness which needs no search.
double fullness_bound(const Demand& demand);

}  // namespace nmt
