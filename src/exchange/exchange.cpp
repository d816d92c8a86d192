#include "src/exchange/exchange.h"

#include <cmath>

#include "src/cuda/cuda.h"
#include "src/mpi/processes.h"

namespace nmt {
namespace {

Tensor stretch(const Tensor& tensor, Range range) {
  return tensor.slice_cols(range.begin, range.size());
}

void add_in_buckets(Program& program, const Tensor& sum, const Tensor& term) {
  constexpr int64_t kBucket = 1 << 20;  // elements: all the room that another's values need
  for (int64_t first = 0; first < sum.cols; first += kBucket) {
    const Range bucket{first, std::min(first + kBucket, sum.cols)};
    program.add(Add{stretch(sum, bucket), stretch(sum, bucket),
                    program.on(sum.device(), stretch(term, bucket))});
  }
}

// In each round every member has a different partner, which spreads the traffic over the links.
void record_copies(Program& program, Collective::Kind kind, const std::vector<Tensor>& group,
                   bool central) {
  const auto size = static_cast<int>(group.size());
  for (int distance = 1; distance < size; ++distance) {
    for (int owner = 0; owner < size; ++owner) {
      const Range slice = slice_of({0, group[owner].cols}, owner, size, central);
      const Tensor own = stretch(group[owner], slice);
      const Tensor other = stretch(group[(owner + distance) % size], slice);
      if (kind == Collective::Kind::kReduceScatter) {
        add_in_buckets(program, own, other);
      } else {
        program.add(Copy{.out = other, .in = own});
      }
    }
  }
}

class MutedCommunicator final : public Communicator {
 public:
  void run(const Collective&, Stream&) override {}
};

}  // namespace

Exchange::Exchange(Route route, std::vector<Device*> devices, const Cluster& cluster)
    : route_(std::move(route)), devices_(std::move(devices)), cluster_(cluster) {
  for (size_t stage = 0; stage < route_.stages.size() && !devices_.front()->dry(); ++stage)
    open(stage);
}

void Exchange::open(size_t index) {
  const Stage& stage = route_.stages[index];
  const auto held = static_cast<int>(devices_.size());
  if (muted()) {
    for (int i = 0; i < held; ++i)
      communicators_[{index, i}] = std::make_unique<MutedCommunicator>();
    return;
  }
  if (stage.transport == Transport::kNccl) {
    cuda::NcclRanks ranks{.first = first_replica(), .total = stage.size};
    for (const Device* device : devices_) ranks.ordinals.push_back(device->spec().ordinal);
    communicators_[{index, 0}] = cuda::open_nccl(ranks);
  }
  for (int i = 0; stage.transport == Transport::kMpi && i < held; ++i) {
    const int replica = first_replica() + i;
    std::vector<int> processes(stage.size);
    for (int rank = 0; rank < stage.size; ++rank)
      processes[rank] = stage.peer(replica, rank) / held;
    communicators_[{index, i}] = mpi::open_communicator(processes, stage.rank_of(replica));
  }
}

Link Exchange::slowest_link(const Stage& stage) const {
  Link slowest{.bandwidth = INFINITY};
  const auto include = [&](Link link) {
    slowest = {std::min(slowest.bandwidth, link.bandwidth),
               std::max(slowest.latency, link.latency)};
  };
  const int on_host = cluster_.per_host * static_cast<int>(devices_.size());
  const bool leaves_host = stage.size * stage.stride > on_host;
  if (stage.transport == Transport::kNccl) {  // Its ring crosses the network once each way.
    for (const Device* device : devices_)
      include(link_between(devices_.front()->spec(), device->spec()));
    if (leaves_host) include(cluster_.network);
  } else {
    include(cluster_.host_link);
    if (leaves_host)
      include({cluster_.network.bandwidth / cluster_.per_host, cluster_.network.latency});
  }
  return slowest;
}

void Exchange::record(Program& program, size_t index, Collective::Kind kind,
                      const std::vector<Tensor>& tensors, int buckets) const {
  const Stage& stage = route_.stages[index];
  const auto held = static_cast<int>(tensors.size()) / buckets;
  for (int i = 0; i < held; ++i) {
    const int replica = first_replica() + i;
    const Range owned = route_.owned(replica, tensors[i].cols, index);
    const bool first_here = stage.rank_of(replica) == 0 || i < stage.stride;
    if (!first_here || owned.empty()) continue;
    std::vector<Tensor> group;  // those of its members that are here
    for (int member = i; member < held && std::ssize(group) < stage.size; member += stage.stride) {
      group.push_back(stretch(tensors[member], owned));
    }
    group.insert(group.end(), tensors.begin() + held, tensors.end());  // NCCL's further buckets
    if (stage.transport == Transport::kCopy) {
      // Muted replicas each keep their own gradient, whatever the transport.
      if (!muted() || kind == Collective::Kind::kAllGather)
        record_copies(program, kind, group, route_.central);
      continue;
    }
    const auto found = communicators_.find({index, i});
    program.add(
        Collective{.kind = kind,
                   .communicator = found == communicators_.end() ? nullptr : found->second.get(),
                   .tensors = std::move(group),
                   .buckets = buckets,
                   .ranks = stage.size,
                   .central = route_.central,
                   .leaves_process = cluster_.processes > 1,
                   .slowest_link = slowest_link(stage)});
  }
}

void Exchange::reduce(Program& program, const std::vector<Tensor>& tensors, int buckets) const {
  for (size_t stage = 0; stage < route_.stages.size(); ++stage) {
    record(program, stage, Collective::Kind::kReduceScatter, tensors, buckets);
  }
}

void Exchange::broadcast(Program& program, const std::vector<Tensor>& tensors, int buckets) const {
  for (size_t stage = route_.stages.size(); stage-- > 0;) {
    record(program, stage, Collective::Kind::kAllGather, tensors, buckets);
  }
}

}  // namespace nmt
