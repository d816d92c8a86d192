// On GPUs, a corpus's batches must repeat each other's shapes, or graphs would never be replayed.
#include <gtest/gtest.h>

#include <cstdlib>

#include "nmt/data/training_data.h"
#include "nmt/model/training_step.h"
#include "nmt/planning/dry_run.h"
#include "nmt/planning/planning.h"
#include "placement/hardware.h"
#include "src/base/units.h"
#include "src/program/cost.h"
#include "src/program/fingerprint.h"
#include "tests/support/data.h"
#include "tests/support/made_up_corpus.h"

namespace nmt {
namespace {

// Multi30k's training text if NMT_MULTI30K names its folder, and otherwise as many sentences of
// about its lengths.
TrainingData captions() {
  const char* multi30k = std::getenv("NMT_MULTI30K");
  if (multi30k == nullptr) return made_up_corpus(29'000, 2.55, 0.3, 7000);
  DataOptions options{.tokenizer = {.vocab_size = 8000}};
  options.train = {.source = {Path(multi30k) / "train.en.gz"},
                   .target = {Path(multi30k) / "train.de.gz"}};
  return prepare_data(options);
}

double total(const Program& program, double Work::*kind, const Device* device = nullptr) {
  double sum = 0;
  for (const Task& task : program.tasks())
    sum += device == nullptr || task.device == device ? work_in(task).*kind : 0;
  return sum;
}

// Records two epochs for H100s. As on a card, shapes that come twice get graphs until there is no
// room for more.
void expect_replays(const TrainingData& data, Shape shape) {
  constexpr double kMostLaunches = 512.0 * kMiB / (4 * kKiB);
  const Workload workload{.model = {.source_vocab_size = data.tokenizer.size(Side::kSource),
                                    .target_vocab_size = data.tokenizer.size(Side::kTarget)},
                          .optimizer = Optimizer::kAdam,
                          .typical_batch = {64, 16, 16}};
  const auto devices =
      described_devices(fmt::format("{}xh100", shape.replicas * shape.group_size), {});
  const Plan plan = place(workload, devices, {.layout = {.replicas = shape.replicas}}).plan;
  const DryRun run(workload, devices, plan, DryRun::Scope::kWholeJob);
  Plan unpadded_plan = plan;
  unpadded_plan.kernels.padded = false;
  const DryRun unpadded(workload, devices, unpadded_plan, DryRun::Scope::kWholeJob);

  Batcher batcher(data.corpus, {}, 1);
  std::set<uint64_t> seen, captured;
  double replays = 0, flops = 0, least_flops = 0, launches = 0;
  DataPosition position;
  for (int step = 1; position.epoch < 2; ++step) {
    const bool second_epoch = position.epoch == 1;
    const Batch batch = batcher.next(position);
    const auto record = [&](const DryRun& on) {
      Program program;
      const StepSettings settings{.step = step, .learning_rate = 1.0F / step, .dropout = 0.2F};
      record_training_step(
          program, on.models().front(), on.exchanges(),
          {.batch = batch, .settings = settings, .micro_batches = plan.micro_batches});
      return program;
    };
    const Program program = record(run);
    const uint64_t key = fingerprint(program);
    const double own = total(program, &Work::launches, &run.device(0));
    if (!seen.insert(key).second && launches + own <= kMostLaunches && captured.insert(key).second)
      launches += own;
    replays += second_epoch && captured.contains(key);
    if (second_epoch) continue;
    flops += total(program, &Work::matrix_flops);
    least_flops += total(record(unpadded), &Work::matrix_flops);
  }
  const double share = replays / static_cast<double>(batcher.batches_per_epoch());
  fmt::print("{}: {} shapes, {:.1f}% replays, {:.1f}% more arithmetic, {:.0f} launches in graphs\n",
             describe_layout(plan), seen.size(), 100 * share, 100 * (flops / least_flops - 1),
             launches);
  EXPECT_GE(share, 0.95);
  EXPECT_LT(flops / least_flops, 1.1);
}

TEST(Shapes, RepeatAfterOneEpochAtLittlePadding) {
  const TrainingData data = captions();
  for (const Shape shape : {Shape{1, 1}, Shape{2, 1}, Shape{4, 1}, Shape{1, 2}})
    expect_replays(data, shape);
}

}  // namespace
}  // namespace nmt
