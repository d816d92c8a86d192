// Runs on file systems that lack something, and readers of a run that is under way.
#include "nmt/checkpoint/run_folder.h"
#include "src/base/folders.h"
#include "tests/nmt/commands/program.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class FileSystem : public ProgramTest {
 protected:
  // `settings` are the shim's.
  Outcome run_with(const std::string& settings, const std::string& arguments) const {
    const std::string before =
        fmt::format("export LD_PRELOAD='{}' ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 {}",
                    NMT_FILE_SYSTEM_SHIM, settings);
    return Process(folder.path(), arguments, before).finish();
  }

  std::set<std::string> names_in(const Path& name) const {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder / name))
      names.insert(entry.path().filename());
    return names;
  }

  static std::string score(const std::string& model) {
    return "score --source valid.src --target valid.tgt --devices cpu:0 --threads 1 --model " +
           model;
  }

  void expect_all_to_work(const std::string& faults) const {
    const auto limited = std::bind_front(&FileSystem::run_with, this, "SHIM_FAULTS=" + faults);
    // Validation's targets contradict training's, so the best is not the last.
    folder.write("valid.tgt", "a b c\na b c\na b c\na b c\na b c\na b c\n");
    const std::string options = "--keep-checkpoints 2 --epochs ";
    ASSERT_THAT(train("whole", options + "5"), Succeeds());
    ASSERT_THAT(limited(tiny("run", options + "4")), Succeeds());
    folder.write("run/checkpoints/step-00000020/optimizer.safetensors", "cut");
    ASSERT_THAT(limited(tiny("run", options + "5")),
                ExitsWith(0, "continuing from run/checkpoints/step-00000015"));
    EXPECT_THAT(names_in("run/checkpoints"), ElementsAre("step-00000005", "step-00000020",
                                                         "step-00000020.damaged", "step-00000025"));
    EXPECT_EQ(names_in("run/checkpoints/step-00000020.damaged"), names_in("whole/last"));
    for (const std::string& file : names_in("whole/last")) {
      EXPECT_TRUE(folder.read("run/checkpoints/step-00000025/" + file) ==
                  folder.read("whole/last/" + file))
          << file;
    }

    const std::string best = run(score("whole/best")).output;
    const std::string last = run(score("whole/last")).output;
    ASSERT_NE(best, last);
    EXPECT_EQ(limited(score("run")).output, best);
    EXPECT_EQ(limited(score("run/best/")).output, best);
    EXPECT_EQ(limited(score("run/last")).output, last);
    ASSERT_THAT(limited("export run/last --output-dir model"), Succeeds());
    EXPECT_EQ(limited(score("model")).output, last);
  }
};

TEST_F(FileSystem, ARunSavesAndContinuesWithoutLinks) {
  expect_all_to_work("no-links");
  EXPECT_FALSE(fs::exists(folder / "run/last"));
}

TEST_F(FileSystem, ARunSavesAndContinuesWithoutFolderRenames) {
  expect_all_to_work("no-folder-renames");
}

TEST_F(FileSystem, ARunSavesAndContinuesWhereNoSizeIsReported) { expect_all_to_work("no-size"); }

TEST_F(FileSystem, ScratchFilesWorkWhereEveryFileNeedsAName) {
  const auto limited = [&](const std::string& arguments) {
    return run_with("SHIM_FAULTS=no-nameless", arguments);
  };
  ASSERT_THAT(limited(tiny("run", "--epochs 1 --train-tsv /dev/stdin <<END\na b\tA B\nEND")),
              Succeeds());
  EXPECT_THAT(entries_of(folder / "run/cache"), testing::IsEmpty());
  ASSERT_THAT(limited("export run --output-dir model"), Succeeds());
  EXPECT_THAT(names_in("model"),
              ElementsAre("config.json", "model.safetensors", "source.vocab", "target.vocab"));
  folder.write("output", "earlier work\n");
  ASSERT_THAT(limited(score("model --output output")), Succeeds());
  EXPECT_EQ(folder.read("output"), run(score("model")).output);
}

TEST_F(FileSystem, OneWithoutFileRenamesIsFoundBeforeTheFirstStep) {
  const Outcome outcome = run_with("SHIM_FAULTS=no-file-renames", tiny("run", ""));
  EXPECT_THAT(outcome, ExitsWith(1, "cannot rename files, so use a folder on another"));
  EXPECT_THAT(outcome.log, Not(HasSubstr("training to")));
}

TEST_F(FileSystem, FilesThatNfsHoldsOpenStopNothingAndAreSweptUpLater) {
  const std::string options = "--valid-size 0 --keep-checkpoints 1 --epochs ";
  ASSERT_THAT(train("run", options + "1"), Succeeds());
  folder.write("run/checkpoints/step-00000005/.nfs0001", "weights");
  fs::create_directory(folder / "run/checkpoints/step-00000010");  // as a kill leaves it
  folder.write("run/checkpoints/step-00000010/.nfs0002", "weights");
  for (const char* epochs : {"2", "3"}) {
    EXPECT_THAT(run_with("", tiny("run", options + epochs)),
                AllOf(Succeeds(), Not(ExitsWith(0, "warning"))));
  }
  EXPECT_THAT(names_in("run/checkpoints/step-00000005"), ElementsAre(".nfs0001"));
  EXPECT_THAT(saved_folders(folder / "run"), ElementsAre(folder / "run/checkpoints/step-00000015"));
  ASSERT_THAT(train("run", options + "4"), Succeeds());
  EXPECT_THAT(names_in("run/checkpoints"), ElementsAre("step-00000020"));
}

TEST_F(FileSystem, ReadersFollowARunThatRemovesTheCheckpointTheyAreOpening) {
  const std::string options = "--valid-size 0 --keep-checkpoints 1 --save-every 1 --train-steps ";
  ASSERT_THAT(train("run", options + "1"), Succeeds());
  int step = 1;
  const auto while_it_trains = [&](const char* file, const std::string& arguments) {
    const Outcome outcome =
        run_with(fmt::format("SHIM_BEFORE={} SHIM_MEANWHILE='{} {}{} 2>trainer.log'", file,
                             NMT_PROGRAM, tiny("run", options), ++step),
                 arguments);
    EXPECT_THAT(saved_folders(folder / "run"),
                ElementsAre(checkpoint_folder(folder / "run", step)));
    EXPECT_THAT(outcome, AllOf(Succeeds(), Not(ExitsWith(0, "warning")))) << arguments;
    return outcome.output;
  };
  for (const char* file : {"config.json", "target.vocab", "model.safetensors"}) {
    for (const char* model : {"run", "run/last"}) {
      const std::string scores = while_it_trains(file, score(model));
      EXPECT_EQ(scores, run(score("run")).output);
    }
  }
  while_it_trains("state.json", "translate --model run --input valid.src --devices cpu:0");
  while_it_trains("model.safetensors", "export run --output-dir one");
  while_it_trains("model.safetensors", "export run --last 1 --output-dir two");
  EXPECT_TRUE(folder.read("two/model.safetensors") == folder.read("run/last/model.safetensors"));
  while_it_trains("optimizer.safetensors", tiny("run", options + "99 --dry-run"));
}

}  // namespace
}  // namespace nmt
