// Gradients must travel while the backward pass still runs.
#include <gtest/gtest.h>

#include "nmt/planning/dry_run.h"
#include "nmt/planning/planning.h"
#include "placement/hardware.h"

namespace nmt {
namespace {

TEST(ExchangeOrder, AtMost30PercentOfGnmtsGradientWaitsForTheFirstLayer) {
  const Workload workload{
      .model = {32'320, 32'320, 1024, 1024, 4, 4, AttentionKind::kAdditive, Tying::kNone},
      .optimizer = Optimizer::kAdam,
      .typical_batch = {1024, 28, 28}};
  const auto devices = described_devices("8xh100", {});
  const Plan plan = place(workload, devices, {.layout = {.replicas = 8}}).plan;
  ASSERT_EQ(plan.all_reduce, AllReduce::kNccl);
  DryRun run(workload, devices, plan, DryRun::Scope::kWholeJob);
  const Schedule& step = run.typical_step();
  const std::deque<Task>& tasks = step.program.tasks();

  double layers_end = 0;  // of the backward pass, but for the source embedding's
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (tasks[i].traits.backward && std::string_view(tasks[i].traits.label).starts_with("encoder"))
      layers_end = std::max(layers_end, step.predicted[i].end);
  }
  double all = 0, late = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const auto* sum = std::get_if<Collective>(&tasks[i].operation);
    if (sum == nullptr || sum->kind != Collective::Kind::kReduceScatter) continue;
    all += static_cast<double>(sum->bytes_per_rank());
    late += step.predicted[i].start >= layers_end ? static_cast<double>(sum->bytes_per_rank()) : 0;
  }
  fmt::print("{:.1f}% sets out after the backward pass\n", 100 * late / all);
  EXPECT_GE(all, 4.0 * static_cast<double>(parameter_count(workload.model)));
  EXPECT_LE(late / all, 0.3);
}

}  // namespace
}  // namespace nmt
