#include "placement/all_reduce.h"

#include <fmt/ranges.h>

#include <set>

#include "src/base/errors.h"

namespace nmt {
namespace {

// How many of a process's replicas in a row lie on one island, if all such runs are as long.
int replicas_per_island(const Plan& plan, const std::vector<DeviceSpec>& devices) {
  const auto island = [&](int replica) { return devices[replica * plan.group_size].island; };
  int count = 1;
  while (count < plan.replicas && island(count) == island(0)) ++count;
  return plan.replicas % count == 0 ? count : plan.replicas;
}

std::string describe(const Route& route) {
  constexpr std::array kTransports{"copies", "MPI", "NCCL"};
  std::vector<std::string> stages;
  stages.reserve(route.stages.size());
  for (const Stage& stage : route.stages) {
    stages.push_back(fmt::format("by {} among {}",
                                 kTransports.at(static_cast<size_t>(stage.transport)), stage.size));
  }
  return fmt::format("{}{}", fmt::join(stages, ", then "),
                     route.central ? ", all to the first replica" : "");
}

}  // namespace

std::optional<AllReduce> find_all_reduce(std::string_view name) {
  const auto* const found = std::ranges::find(kAllReduceNames, name);
  if (found == kAllReduceNames.end()) return std::nullopt;
  return static_cast<AllReduce>(found - kAllReduceNames.begin());
}

bool nccl_can_serve(const Problem& problem, Shape shape) {
  std::set<int> gpus;
  for (int i = 0; i < shape.replicas * shape.group_size; ++i) {
    if (problem.devices[i].kind == DeviceKind::kCuda) gpus.insert(problem.devices[i].ordinal);
  }
  return std::ssize(gpus) == shape.replicas * shape.group_size;
}

AllReduce all_reduce_without_nccl(const Cluster& cluster) {
  if (cluster.processes == 1) return AllReduce::kCopy;
  return cluster.hosts() > 1 && cluster.per_host > 1 ? AllReduce::kHierarchical : AllReduce::kMpi;
}

AllReduce choose_all_reduce(const Problem& problem, Shape shape) {
  if (problem.all_reduce == AllReduce::kNccl &&
      !nccl_can_serve(problem, {static_cast<int>(problem.devices.size()), 1})) {
    throw InputError("--all-reduce nccl needs NVIDIA GPUs, each named once; give auto or copy");
  }
  if (!problem.training || shape.replicas * problem.cluster.processes == 1) return AllReduce::kCopy;
  return problem.all_reduce.value_or(
      nccl_can_serve(problem, shape) ? AllReduce::kNccl : all_reduce_without_nccl(problem.cluster));
}

std::string explain_all_reduce(const Problem& problem, const Plan& plan, bool saved) {
  if (plan.all_replicas() == 1) return "";
  const char* reason = "every replica has GPUs of its own";
  if (problem.all_reduce) {
    reason = "it was asked for";
  } else if (plan.all_reduce != choose_all_reduce(problem, {plan.replicas, plan.group_size})) {
    reason = saved ? "the plan's file names it" : "the plan needs the memory that NCCL would take";
  } else if (plan.all_reduce != AllReduce::kNccl) {
    reason = problem.devices.front().is_gpu() ? "NCCL needs NVIDIA GPUs, each named once"
                                              : "the devices are CPUs";
  }
  return fmt::format("{}, since {}: gradients travel {}", all_reduce_name(plan.all_reduce), reason,
                     describe(route_of(plan, problem.devices, problem.cluster)));
}

Route route_of(const Plan& plan, const std::vector<DeviceSpec>& devices, const Cluster& cluster) {
  Route route{.central = plan.all_reduce == AllReduce::kCentral};
  if (plan.all_reduce == AllReduce::kNccl) return route.then(Transport::kNccl, plan.all_replicas());
  if (plan.all_reduce == AllReduce::kCopy || plan.all_reduce == AllReduce::kMpi) {
    return route.then(Transport::kCopy, plan.replicas).then(Transport::kMpi, cluster.processes);
  }
  const int near = replicas_per_island(plan, devices);
  return route.then(Transport::kCopy, near)
      .then(Transport::kCopy, plan.replicas / near)
      .then(Transport::kMpi, cluster.per_host)
      .then(Transport::kMpi, cluster.hosts());
}

}  // namespace nmt
