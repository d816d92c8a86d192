// No run is lost, whatever happens to its process or its disk.
#include <cmath>

#include "nmt/checkpoint/run_folder.h"
#include "src/base/folders.h"
#include "tests/nmt/commands/program.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Survival : public ProgramTest {
 protected:
  int64_t saved_step(const Path& name) const {
    const std::optional<Checkpoint> newest = newest_checkpoint(folder / name);
    return newest ? newest->state().progress.step : 0;
  }

  // Whether a checkpoint was left half written or half removed.
  bool was_saving(const Path& name) const {
    return !std::ranges::all_of(entries_of(folder / name / "checkpoints"), is_whole);
  }

  // Without the speeds, which no two runs share.
  std::string metrics(const Path& name) const {
    const std::string log = folder.read(name / "metrics.jsonl");
    std::string kept;
    for (const std::string_view field : split_words(log, ",")) {
      if (field.find("per_sec") == std::string_view::npos) kept += field;
    }
    return kept;
  }
};

TEST_F(Survival, FiftyKillsChangeNoByteOfTheFinishedRun) {
  constexpr int kKills = 50;
  constexpr int kKillsInSaves = 10;
  const std::string options =
      "--save-every 1 --keep-checkpoints 2 --valid-every 3 --devices cpu:0-1 --replicas 1 ";
  // Each kill comes up to 20 ms after the start, or after one of these lines of the log.
  const std::string_view moments[] = {"", "Training pairs", "tokens/s", "validation at", "saved"};
  int kills = 0;
  int kills_in_saves = 0;
  for (; kills < kKills || kills_in_saves < kKillsInSaves; ++kills) {
    ASSERT_LT(kills, 10 * kKills) << "too few kills came in saves";
    Process process(folder.path(), tiny("killed", options + "--train-steps 1000000"));
    const std::string_view moment = moments[kills % std::size(moments)];
    process.await(moment);
    // Short delays are as likely as long ones, since a save may take 0.2 ms or 20.
    const double exponent = uniform(derive_key(1, "delays"), kills);
    std::this_thread::sleep_for(std::chrono::microseconds(20) * std::pow(1000, exponent));
    const Outcome outcome = process.stop(SIGKILL);
    ASSERT_EQ(outcome.status, -SIGKILL) << outcome.log;
    EXPECT_THAT(outcome.log, Not(HasSubstr("warning")));
    // A process that has begun to train has swept up what earlier ones left.
    const bool trained = outcome.log.find("training to") != std::string::npos;
    kills_in_saves += trained && was_saving("killed") ? 1 : 0;
  }

  const int64_t steps = saved_step("killed") + 2;
  std::cout << kills << " kills, " << kills_in_saves << " in saves, in " << steps << " steps\n";
  const std::string finish = fmt::format("{} --train-steps {}", options, steps);
  ASSERT_THAT(train("killed", finish), ExitsWith(0, "continuing from"));
  ASSERT_THAT(train("whole", finish + " --plan killed/plan.json"), Succeeds());
  for (const Path file : {"last/model.safetensors", "last/optimizer.safetensors", "last/state.json",
                          "best/model.safetensors"}) {
    EXPECT_TRUE(folder.read("killed" / file) == folder.read("whole" / file)) << file;
  }
  EXPECT_EQ(metrics("killed"), metrics("whole"));
  EXPECT_FALSE(was_saving("killed"));
}

TEST_F(Survival, AFullDiskUnderTheMetricsEndsTheRunAndLosesNothing) {
  ASSERT_THAT(train("run", "--epochs 1 --log-every 1"), Succeeds());
  fs::rename(folder / "run/metrics.jsonl", folder / "metrics");
  fs::create_symlink("/dev/full", folder / "run/metrics.jsonl");
  EXPECT_THAT(train("run", "--epochs 2 --log-every 1"),
              ExitsWith(1, "run/metrics.jsonl: No space left"));
  EXPECT_EQ(saved_step("run"), 5);

  fs::rename(folder / "metrics", folder / "run/metrics.jsonl");
  ASSERT_THAT(train("run", "--epochs 2 --log-every 1"), Succeeds());
  ASSERT_THAT(train("whole", "--epochs 2 --log-every 1"), Succeeds());
  EXPECT_EQ(metrics("run"), metrics("whole"));
}

TEST_F(Survival, AFullDiskUnderTheCacheLeavesNoPartOfIt) {
  write_corpus("train", 400);
  EXPECT_THAT(Process(folder.path(), tiny("run", "--cache-dir cache"), "ulimit -f 4").finish(),
              AllOf(ExitsWith(1, "cache/corpus-"), ExitsWith(1, "File too large")));
  EXPECT_TRUE(fs::is_empty(folder / "cache"));
}

TEST_F(Survival, AFolderThatCannotHoldCheckpointsIsFoundBeforeTheFirstStep) {
  fs::create_directory(folder / "run");
  folder.write("run/checkpoints", "");
  const Outcome outcome = train("run", "");
  EXPECT_THAT(outcome, ExitsWith(1, "run/checkpoints"));
  EXPECT_THAT(outcome.log, Not(HasSubstr("training to")));
}

}  // namespace
}  // namespace nmt
