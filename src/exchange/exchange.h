// How replicas combine their gradients and share their new weights.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "src/exchange/route.h"
#include "src/program/program.h"

namespace nmt {

// Joins one device of each replica. Every tensor is [1, n] with n a multiple of the number of
// replicas, and there is one for each replica that this process holds. NCCL also takes several
// buckets at once, one after another.
class Exchange {
 public:
  // `devices` has one for each of this process's replicas. Every process constructs its exchanges
  // in the same order. If NCCL cannot be used, they all throw the same Error.
  Exchange(Route route, std::vector<Device*> devices, const Cluster& cluster = {});

  bool muted() const { return cluster_.muted; }
  const Route& route() const { return route_; }
  const std::vector<Device*>& devices() const { return devices_; }
  int first_replica() const { return cluster_.process * static_cast<int>(devices_.size()); }
  int all_replicas() const { return cluster_.processes * static_cast<int>(devices_.size()); }

  // Each replica's own elements become the sum over all replicas; its others become undefined.
  void reduce(Program& program, const std::vector<Tensor>& tensors, int buckets = 1) const;
  // Every element becomes that of its owner.
  void broadcast(Program& program, const std::vector<Tensor>& tensors, int buckets = 1) const;

 private:
  void open(size_t index);
  Link slowest_link(const Stage& stage) const;
  void record(Program& program, size_t index, Collective::Kind kind,
              const std::vector<Tensor>& tensors, int buckets) const;

  Route route_;
  std::vector<Device*> devices_;
  Cluster cluster_;
  // By stage and by the index in devices_ of the group's first member here. A dry run has none.
  std::map<std::pair<size_t, int>, std::unique_ptr<Communicator>> communicators_;
};

using Exchanges = std::deque<Exchange>;  // by position in a replica's group of devices

}  // namespace nmt
