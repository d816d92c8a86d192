// The ways of exchanging gradients, and which suits a plan.
#pragma once

#include <array>
#include <string_view>

#include "placement/problem.h"
#include "src/exchange/route.h"

namespace nmt {

// In the order of AllReduce.
constexpr std::array<std::string_view, 5> kAllReduceNames = {"copy", "nccl", "mpi", "hierarchical",
                                                             "central"};

inline std::string_view all_reduce_name(AllReduce way) {
  return kAllReduceNames.at(static_cast<size_t>(way));
}
std::optional<AllReduce> find_all_reduce(std::string_view name);

bool nccl_can_serve(const Problem& problem, Shape shape);

// The user's choice, if there is one. Throws InputError if the devices cannot follow it.
AllReduce choose_all_reduce(const Problem& problem, Shape shape);
// What serves in place of NCCL.
AllReduce all_reduce_without_nccl(const Cluster& cluster);
// How the plan's gradients travel, and why; empty for one replica. `saved`: it was read from a
// file.
std::string explain_all_reduce(const Problem& problem, const Plan& plan, bool saved = false);

Route route_of(const Plan& plan, const std::vector<DeviceSpec>& devices, const Cluster& cluster);

}  // namespace nmt
