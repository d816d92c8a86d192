// Ordinary accidents lose no run, model or corpus, and none ends with status 0.
#include <sys/file.h>

#include "nmt/checkpoint/run_folder.h"
#include "tests/nmt/commands/program.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Accident : public ProgramTest {
 protected:
  using Files = std::map<Path, std::string>;

  Files files_in(const Path& name) const {
    Files files;
    for (const auto& entry : fs::recursive_directory_iterator(folder / name)) {
      if (entry.is_regular_file()) files[entry.path()] = folder.read(entry.path());
    }
    return files;
  }

  // The command must fail with status 2, and change no file.
  void expect_refusal(const std::string& arguments, const char* message) const {
    const Files before = files_in(".");
    EXPECT_THAT(run(arguments), ExitsWith(2, message)) << arguments;
    EXPECT_TRUE(files_in(".") == before) << arguments;
  }

  std::vector<int> steps_of(const Path& name) const {
    std::vector<int> steps;
    for (const Path& saved : saved_folders(folder / name))
      steps.insert(steps.begin(), read_state(saved).progress.step);
    return steps;
  }

  static std::string translate(const std::string& options) {
    return "translate --model run --devices cpu:0 --threads 1 " + options;
  }
};

TEST_F(Accident, DivergedWeightsReplaceNoCheckpointAndALowerRateGoesOn) {
  const std::string options = "--valid-size 0 --keep-checkpoints 2 ";
  ASSERT_THAT(train("run", options + "--train-steps 10"), Succeeds());
  const Files good = files_in("run/checkpoints");
  const std::string translations = run(translate("--input valid.src --n-best 1")).output;
  // The loss of step 11 is still good; only the weights after it are not.
  for (const char* more :
       {"--train-steps 40", "--train-steps 40", "--train-steps 20 --save-every 1",
        "--train-steps 11", "--train-steps 40 --time-limit 1e-6s"}) {
    EXPECT_THAT(train("run", options + "--learning-rate 50 " + more),
                AllOf(ExitsWith(1, "has diverged"), ExitsWith(1, "goes on from step 10")))
        << more;
    EXPECT_TRUE(files_in("run/checkpoints") == good) << more;
  }
  EXPECT_EQ(run(translate("--input valid.src --n-best 1")).output, translations);
  EXPECT_THAT(train("run", options + "--learning-rate 0.01 --train-steps 15"),
              ExitsWith(0, "finished at step 15"));
}

TEST_F(Accident, AnOutputOverwritesNoInputModelOrRun) {
  ASSERT_THAT(train("run", "--epochs 1"), Succeeds());
  ASSERT_THAT(run("export run --output-dir model"), Succeeds());
  folder.write("decode.yaml", "beam-size: 1\n");
  fs::create_symlink("model/config.json", folder / "soft");
  fs::create_hard_link(folder / "run/last/target.vocab", folder / "hard");
  fs::create_hard_link(folder / "valid.src", folder / "same.src");
  for (const char* output :
       {"run/best/model.safetensors", "run/checkpoints/../last/state.json", "run/metrics.jsonl",
        "model/model.safetensors", "soft", "hard", "same.src", "./decode.yaml", "train.tgt"}) {
    const std::string options = fmt::format("--config decode.yaml --output {} ", output);
    expect_refusal(translate(options + "--input valid.src"), "would overwrite");
    expect_refusal("score --ensemble run run --source valid.src --target valid.tgt " + options,
                   "would overwrite");
  }
  expect_refusal(translate("--input valid.src >> valid.src"), "would overwrite --input");
  EXPECT_THAT(run(translate("--input valid.src --output run/last/valid.out")), Succeeds());

  fs::create_directory(folder / "shards");
  folder.write("shards/000000.json", R"([{"source": "a", "target": "A"}])");
  expect_refusal(translate("--input valid.src --attention-output shards"), "no attention map");
  for (int again = 0; again < 2; ++again)
    EXPECT_THAT(run(translate("--input valid.src --attention-output maps")), Succeeds());
}

TEST_F(Accident, ATraceOverwritesOnlyATrace) {
  folder.write("corpus.json", R"({"source": "a b", "target": "A B"})");
  const std::string corpus = "--train-jsonl corpus.json --valid-size 0 --epochs 1 ";
  ASSERT_THAT(train("run", corpus), Succeeds());
  folder.write("figure.svg", R"(<svg xmlns="http://www.w3.org/2000/svg"/>)");
  fs::create_symlink("corpus.json", folder / "link.json");
  const std::string commands[] = {tiny("new", corpus), tiny("new", corpus + "--dry-run"),
                                  "--output-dir run --epochs 2", "plan --hardware t4", "bench"};
  for (const std::string& command : commands) {
    for (const char* file : {"corpus.json", "link.json", "run/last/config.json", "figure.svg"})
      expect_refusal(command + " --trace " + file, "would overwrite");
  }
  expect_refusal(tiny("new", "--trace new/plan.json"), "would overwrite");
  for (const char* file : {"step.json", "step.json", "step.svg", "step.svg"})
    EXPECT_THAT(train("new", corpus + "--dry-run --trace " + file), Succeeds());
}

TEST_F(Accident, ARefusedInputLeavesTheOutputAsItWas) {
  ASSERT_THAT(train("run", "--epochs 1"), Succeeds());
  folder.write("output", "earlier work\n");
  std::string records;
  for (int i = 0; i < 40; ++i) records += "{\"text\": \"a b\"}\n";
  folder.write("late", records + "{\"other\": \"a\"}\n");
  folder.write("early", "{\"other\": \"a\"}\n");
  const std::string command =
      translate("--output output --source-field text --decode-batch-size 1");
  for (const char* input : {" --input early", " --input late", " < late"})
    expect_refusal(command + input, "text");

  Process piped(folder.path(), command);
  piped.ask("{\"other\": \"a\"}\n{\"other\": \"a\"}\n");
  EXPECT_EQ(piped.finish().status, 2);
  EXPECT_EQ(folder.read("output"), "earlier work\n");

  // The second of a launcher's processes reads nothing.
  EXPECT_THAT(Process(folder.path(), translate("--output output"),
                      "export OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2")
                  .finish(),
              ExitsWith(2, "without a launcher"));
  Process killed(folder.path(),
                 translate("--output output --max-input-length 1 --decode-batch-size 1"));
  for (int line = 0; line < 40; ++line) killed.tell(line == 39 ? "a b c\n" : "a\n");
  killed.await("cropped");  // in its third group of lines
  killed.stop(SIGKILL);
  EXPECT_EQ(folder.read("output"), "earlier work\n");

  const std::string translations = run(translate("--input valid.src")).output;
  ASSERT_THAT(run(translate("--input valid.src --output /dev/stdout >> output")), Succeeds());
  EXPECT_EQ(folder.read("output"), "earlier work\n" + translations);
  ASSERT_THAT(run(translate("--input valid.src --output output")), Succeeds());
  EXPECT_EQ(folder.read("output"), translations);
  ASSERT_THAT(run(translate("--input /dev/null --output output")), Succeeds());
  EXPECT_EQ(folder.read("output"), "");
}

TEST_F(Accident, ASecondExperimentInOneFolderIsRefused) {
  ASSERT_THAT(train("run", "--epochs 1 --dropout 0.1"), Succeeds());
  for (const char* options : {"--epochs 1 --dropout 0.4", "--epochs 9 --dropout 0.4",
                              "--epochs 9 --label-smoothing 0 --dry-run"})
    expect_refusal(tiny("run", options), "holds a run with other options");
  for (const char* options : {"--epochs 1 --learning-rate 0.1", "--epochs 1 --batch-size 16"})
    expect_refusal(tiny("run", options), "finished at step 5 with other options");
  EXPECT_THAT(train("run", "--epochs 1 --dropout 0.1 --log-every 1"),
              ExitsWith(0, "nothing is left to do"));
}

TEST_F(Accident, ARunKeepsTheCheckpointAtWhichItsOptionsChanged) {
  const std::string stages[] = {
      tiny("run", "--valid-size 0 --keep-checkpoints 1 --epochs 2"),
      tiny("run", "--valid-size 0 --epochs 4 --learning-rate 0.01"),
      "--output-dir run --devices cpu:0 --threads 1 --epochs 6 --dropout 0.4",
      "--output-dir run --devices cpu:0 --threads 1 --epochs 8"};
  for (const std::string& stage : stages) ASSERT_THAT(run(stage), ExitsWith(0, "finished at"));
  EXPECT_THAT(steps_of("run"), ElementsAre(10, 20, 40));
  for (const std::string& stage : stages) EXPECT_THAT(run(stage), ExitsWith(0, "nothing is left"));
}

TEST_F(Accident, InitFromIsRefusedUnlessTheRunStartedFromIt) {
  ASSERT_THAT(train("base", "--epochs 1"), Succeeds());
  ASSERT_THAT(train("plain", "--epochs 1 --seed 2"), Succeeds());
  ASSERT_THAT(train("tuned", "--epochs 1 --init-from base"), Succeeds());
  expect_refusal(tiny("plain", "--epochs 2 --init-from base"), "started from random weights");
  expect_refusal(tiny("tuned", "--epochs 2 --init-from plain"), "/base. To start from");

  const auto continues = AllOf(ExitsWith(0, "continuing from"), Not(ExitsWith(0, "warning")));
  fs::rename(folder / "base", folder / "moved");
  EXPECT_THAT(train("tuned", "--epochs 2 --init-from ./base/"), continues);
  EXPECT_THAT(train("tuned", "--epochs 3 --init-from moved"), continues);
}

TEST_F(Accident, AnotherToolsFilesInTheOutputFolderAreRefused) {
  for (const Path file : {"metrics.jsonl", "plan.json", "best/weights.pt", "last"}) {
    fs::create_directories(folder / "theirs/checkpoints");
    fs::create_directories((folder / "theirs" / file).parent_path());
    folder.write("theirs" / file, "{\"step\": 1, \"loss\": 2.5}\n");
    expect_refusal(tiny("theirs", "--epochs 1"), "is not from a run of nmt_train");
    fs::remove_all(folder / "theirs");
  }

  // A run that saved nothing may start again, and other files do not matter.
  ASSERT_THAT(train("run", "--epochs 1 --learning-rate 50"), ExitsWith(1, "from step 0"));
  folder.write("run/.notes.partial", "mine");
  EXPECT_THAT(train("run", "--epochs 1"), Succeeds());
  EXPECT_EQ(folder.read("run/.notes.partial"), "mine");
}

TEST_F(Accident, ADamagedOptimiserFileNamesACureThatWorks) {
  ASSERT_THAT(train("run", "--epochs 1"), Succeeds());
  folder.write("run/last/optimizer.safetensors", "cut");
  expect_refusal(tiny("run", "--epochs 2"), "give --init-from run/checkpoints/step-00000005 and");
  EXPECT_THAT(train("new", "--epochs 1 --init-from run/checkpoints/step-00000005"), Succeeds());
  folder.write("run/last/model.safetensors", "cut");
  expect_refusal(tiny("run", "--epochs 2"), "restore one from a copy");
}

TEST_F(Accident, WhatAKillLeftOfAnExportOrACacheIsNeitherUsedNorKept) {
  ASSERT_THAT(train("run", "--epochs 1"), Succeeds());
  ASSERT_THAT(run("export run --output-dir model"), Succeeds());
  folder.write("model/.unfinished", "");
  expect_refusal("translate --model model", "export it again");
  ASSERT_THAT(run("export run --output-dir model"), Succeeds());
  EXPECT_THAT(run("translate --model model --input valid.src --devices cpu:0"), Succeeds());

  fs::create_directory(folder / "shared");
  const Path own = folder.write("run/cache/.corpus-1.ids.7-a1.partial", "ids");
  const Path abandoned = folder.write("shared/.corpus-1.ids.7-a1.partial", "ids");
  const Path growing = folder.write("shared/.corpus-1.ids.8-a2.partial", "ids");
  fs::last_write_time(abandoned, fs::last_write_time(abandoned) - std::chrono::hours(48));
  const Path in_use = folder.write("run/cache/.scratch.9-a3.partial", "ids");
  const Descriptor holder = open_to_read(in_use);
  ASSERT_EQ(flock(holder.number(), LOCK_SH), 0);
  ASSERT_THAT(train("run", "--epochs 2 --cache-dir shared"), Succeeds());
  EXPECT_FALSE(fs::exists(own) || fs::exists(abandoned));
  EXPECT_TRUE(fs::exists(growing) && fs::exists(in_use));
}

TEST_F(Accident, AnotherMetricKeepsTheBestCheckpointSoFar) {
  ASSERT_THAT(train("run", "--epochs 2 --keep-checkpoints 1"), Succeeds());
  const Path best = fs::canonical(folder / "run/best");
  ASSERT_THAT(train("run", "--epochs 4 --best-metric chrf"), ExitsWith(0, "chosen afresh"));
  EXPECT_NE(fs::canonical(folder / "run/best"), best);
  EXPECT_TRUE(holds_model(best));
  EXPECT_THAT(train("run", "--epochs 4 --max-length 50"), ExitsWith(2, "with other options"));
}

TEST_F(Accident, ACopyThatWasSyncedDuringASaveKeepsThatCheckpoint) {
  ASSERT_THAT(train("run", "--epochs 1"), Succeeds());
  folder.write("run/last/.unfinished", "");
  EXPECT_THAT(train("run", "--epochs 2"),
              ExitsWith(0, "continuing from run/checkpoints/step-00000005"));
}

}  // namespace
}  // namespace nmt
