#include <gtest/gtest.h>

#include "nmt/config/settings.h"
#include "nmt/planning/dry_run.h"
#include "nmt/training/starting_point.h"
#include "nmt/training/training_loop.h"
#include "src/backends/selection.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

TEST(TrainingLoop, SavesBeforeItFailsForLackOfMemoryAndThenContinuesExactly) {
  const TempFolder folder;
  std::string long_pair;
  for (int word = 0; word < 90; ++word) long_pair = "1 " + long_pair + (word == 0 ? "\ta" : " a");
  TrainConfig config;
  config.train_tsv = {folder.write("train.tsv", "1\ta\n2 1\tb a\n")};
  config.valid_tsv = {folder.write("valid.tsv", long_pair + '\n')};
  config.output_dir = folder / "run";
  config.tokenizer = TokenizerKind::kWhitespace;
  config.hidden_size = 8;
  config.train_steps = 6;
  config.valid_every = config.save_every = Period{.steps = 4};
  config.devices = "cpu:0";
  config.threads = 1;
  {
    RunFolder run_folder(*config.output_dir);
    StartingPoint start(config);
    TrainingData data = start.load_data(/*dry_run=*/false);
    const int words = data.tokenizer.size(Side::kSource);
    const ModelInfo model{model_config(start.config(), words, words), data.tokenizer};
    const RunState state = start.state(data);
    nmt::Run run{start.config(), std::move(data), model, state};
    Batcher batcher(run.data.corpus, batch_size(run.config), *config.seed);

    // A plan with no room for the validation.
    Workload workload = training_workload(run, batcher);
    workload.longest_source = 0;
    Placement placement = place(workload, select_devices({.devices = "cpu:0", .threads = 1}), {});
    placement.devices[0].memory_limit = placement.peak_bytes[0];
    DistributedEngine engine(placement, config);
    engine.initialize(*config.seed);
    TrainingLoop loop(run, batcher, engine, run_folder, Clock::now(), [](auto&) {});
    EXPECT_THROW(loop.train(), OutOfMemory);
  }
  ASSERT_TRUE(std::filesystem::exists(folder / "run/checkpoints/step-00000004"));
  Trainer(config).train();
  config.output_dir = folder / "whole";
  Trainer(config).train();
  EXPECT_EQ(folder.read("run/last/model.safetensors"), folder.read("whole/last/model.safetensors"));
}

}  // namespace
}  // namespace nmt
