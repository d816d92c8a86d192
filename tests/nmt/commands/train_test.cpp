#include "nmt/checkpoint/run_folder.h"
#include "tests/nmt/commands/program.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;

constexpr const char* kEndless = "--train-steps 1000000";

class Train : public ProgramTest {
 protected:
  // One field of every line of one kind in a run's metrics.
  std::vector<double> metric(const Path& name, const std::string& event,
                             const std::string& field) const {
    const std::string log = folder.read(name / "metrics.jsonl");
    const std::string key = '"' + field + "\":";
    std::vector<double> values;
    for (const std::string_view line : split_words(log, "\n")) {
      if (!line.starts_with(R"({"event":")" + event)) continue;
      values.push_back(std::stod(std::string(line.substr(line.find(key) + key.size()))));
    }
    return values;
  }

  Progress progress(const Path& name) const {
    return newest_checkpoint(folder / name).value().state().progress;
  }

  void expect_same_runs(const Path& a, const Path& b) const {
    for (const char* file : {"last/model.safetensors", "last/optimizer.safetensors",
                             "last/config.json", "last/state.json", "best/model.safetensors"}) {
      EXPECT_TRUE(folder.read(a / file) == folder.read(b / file)) << file;
    }
    EXPECT_EQ(metric(a, "train", "loss"), metric(b, "train", "loss"));
    EXPECT_EQ(metric(a, "valid", "perplexity"), metric(b, "valid", "perplexity"));
  }

  // Takes the run "stopped" a little further, and compares it with one that never stopped.
  void expect_to_end_as_if_never_stopped(const std::string& options) const {
    const std::string rest =
        fmt::format("{} --train-steps {}", options, progress("stopped").step + 2);
    ASSERT_THAT(train("stopped", rest), Succeeds());
    ASSERT_THAT(train("whole", rest), Succeeds());
    expect_same_runs("stopped", "whole");
  }
};

TEST_F(Train, LearnsToTranslateFromLittleMoreThanItsData) {
  // Every selection from eight letters, in order.
  std::string pairs;
  for (int chosen = 1; chosen < 256; ++chosen) {
    for (const char first : {'a', 'A'}) {
      for (int i = 0; i < 8; ++i) {
        if ((chosen >> i & 1) != 0) pairs += {static_cast<char>(first + i), ' '};
      }
      pairs.back() = first == 'a' ? '\t' : '\n';
    }
  }
  folder.write("pairs.tsv", pairs);
  const Outcome outcome =
      run("--train-tsv pairs.tsv --valid-size 15 --hidden-size 32 --num-layers 1 --batch-size 16 "
          "--learning-rate 0.02 --warmup-steps 50 --epochs 40 --dropout 0 --valid-every 300 "
          "--save-every 0 --devices cpu:0 --threads 1 --log-device-placement");
  ASSERT_THAT(outcome, ExitsWith(0, "finished at step 600"));
  EXPECT_THAT(outcome.log,
              AllOf(HasSubstr("tokens/s"), HasSubstr(" left"), HasSubstr("cpu:0: encoder.0")));
  EXPECT_EQ(outcome.output, "");
  EXPECT_GT(metric("runs/default", "valid", "bleu").back(), 80);
  EXPECT_TRUE(fs::exists(folder / "runs/default/plan.json"));

  folder.write("input", "b d e\n");
  ASSERT_THAT(run("translate --model runs/default --input input --output output --devices cpu:0"),
              Succeeds());
  EXPECT_EQ(folder.read("output"), "B D E\n");
}

TEST_F(Train, ContinuesAcrossAnEpochsEndWithTheCheckpointsOptions) {
  const std::string options = "--lr-schedule linear --decay-steps 20 --log-every 1 --valid-every 7";
  ASSERT_THAT(train("whole", options + " --train-steps 20"), Succeeds());
  ASSERT_THAT(train("split", options + " --train-steps 7"), Succeeds());
  ASSERT_THAT(run("--output-dir split --train-steps 20 --devices cpu:0 --threads 1"),
              ExitsWith(0, "--train-steps was 7 and is now 20"));
  expect_same_runs("whole", "split");

  EXPECT_THAT(run("--output-dir split"), ExitsWith(0, "nothing is left to do"));
  EXPECT_THAT(train("split", "--epochs 5"), ExitsWith(0, "finished at step 25 in"));
}

// The model is wide enough for its loops and products to be shared.
TEST_F(Train, SeveralThreadsOnEachOfTwoDevicesChangeNothing) {
  const std::string wide = "--hidden-size 128 --batch-size 40 --train-steps 2 --warmup-steps 100 ";
  ASSERT_THAT(train("one", wide), Succeeds());
  ASSERT_THAT(train("six", wide + "--devices cpu:0-1 --replicas 2 --threads 6"), Succeeds());
  EXPECT_THAT(metric("six", "train", "loss"),
              Pointwise(DoubleNear(1e-5), metric("one", "train", "loss")));
  for (const std::string precision : {"fp32", "int8"}) {
    const std::string command =
        "translate --model one --input train.src --jsonl --devices cpu:0 --precision " + precision;
    const Outcome shared = run(command + " --threads 5");
    ASSERT_THAT(shared, Succeeds());
    EXPECT_EQ(shared.output, run(command + " --threads 1").output) << precision;
  }
}

TEST_F(Train, ContinuesOnOtherDevicesInAMovedFolder) {
  ASSERT_THAT(train("whole", "--train-steps 12"), Succeeds());
  ASSERT_THAT(train("four", "--train-steps 6 --devices cpu:0-3 --replicas 2"), Succeeds());
  fs::copy(folder / "train.src", folder / "renamed.src");
  for (const std::string count : {"1", "2", "3"}) {
    fs::copy(folder / "four", folder / count,
             fs::copy_options::recursive | fs::copy_options::copy_symlinks);
    ASSERT_THAT(train(count, fmt::format("--train-steps 12 --train-source renamed.src --replicas 1 "
                                         "--devices cpu:0-{}",
                                         std::stoi(count) - 1)),
                ExitsWith(0, "continuing from"));
    // Losses of about 2.5, summed in fp32 in another order.
    EXPECT_THAT(metric(count, "train", "loss"),
                Pointwise(DoubleNear(2e-4), metric("whole", "train", "loss")));
  }
}

TEST_F(Train, RefusesToContinueAsAnotherRun) {
  ASSERT_THAT(train("run", "--train-steps 2"), Succeeds());
  folder.write("words", "a\nb\n");
  const std::pair<const char*, const char*> cases[] = {
      {"--hidden-size 12", "--hidden-size was 8 and is now 12"},
      {"--num-layers 3", "--encoder-layers was 2 and is now 3"},
      {"--tie-embeddings none", "--tie-embeddings was all and is now none"},
      {"--tokenizer sentencepiece", "--tokenizer was whitespace"},
      {"--vocab-size 9", "--vocab-size is 9"},
      {"--source-vocab words", "--source-vocab words holds other tokens"},
      {"--optimizer sgd", "--optimizer was adam"},
      {"--seed 2", "--seed was 1"},
      {"--train-source valid.src --train-target valid.tgt", "the training corpus differs"},
  };
  for (const auto& [option, message] : cases) {
    const Outcome refused = train("run", std::string("--train-steps 4 ") + option);
    EXPECT_THAT(refused, AllOf(ExitsWith(2, message), ExitsWith(2, "another --output-dir")));
    // It offers --init-from just where that works.
    EXPECT_EQ(refused.log.find("--init-from run") != std::string::npos,
              train("new", std::string("--dry-run --init-from run ") + option).status == 0)
        << option;
  }
  EXPECT_THAT(train("run/last", ""), ExitsWith(2, "is a model, not a run"));
  EXPECT_THAT(train("run",
                    "--train-steps 4 --num-layers 2 --target-vocab run/last/target.vocab "
                    "--vocab-size 50000 --clip-norm 1"),
              ExitsWith(0, "--clip-norm was 5 and is now 1"));
}

TEST_F(Train, RefusesASecondTrainer) {
  Process first(folder.path(), tiny("run", kEndless));
  first.await("training to");
  EXPECT_THAT(train("run", kEndless), ExitsWith(2, "another nmt_train is training in run"));
  EXPECT_EQ(first.stop(SIGTERM).status, 128 + SIGTERM);
}

TEST_F(Train, SavesOnASignalInAStepAValidationOrASave) {
  const std::string options = "--log-every 1 --valid-every 1 --save-every 1";
  // Each of these lines comes just before one of the three.
  for (const char* moment : {"saved", "tokens/s", "validation at"}) {
    for (const int signal : {SIGTERM, SIGINT, SIGUSR1, SIGHUP}) {
      Process process(folder.path(), tiny("stopped", options + " " + kEndless));
      process.await(moment);
      const Outcome outcome = process.stop(signal);
      ASSERT_THAT(outcome,
                  ExitsWith(128 + signal, fmt::format("after step {};", progress("stopped").step)));
    }
  }
  expect_to_end_as_if_never_stopped(options);
}

TEST_F(Train, SavesAtItsTimeLimitAndAfterATime) {
  for (int step = 1; step <= 3; ++step) {
    ASSERT_THAT(train("stopped", "--time-limit 1e-6s"), ExitsWith(75, "reached --time-limit"));
    EXPECT_EQ(progress("stopped").step, step);
  }
  expect_to_end_as_if_never_stopped("");

  ASSERT_THAT(train("timed", "--train-steps 3 --save-every 1e-6s"), Succeeds());
  EXPECT_TRUE(fs::exists(folder / "timed/checkpoints/step-00000002"));
}

TEST_F(Train, FallsBackFromADamagedCheckpointAndDropsLaterMetrics) {
  ASSERT_THAT(train("whole", "--epochs 3"), Succeeds());
  ASSERT_THAT(train("damaged", "--epochs 3"), Succeeds());
  std::string bytes = folder.read("damaged/last/optimizer.safetensors");
  bytes[bytes.size() - 100] ^= 1;
  folder.write("damaged/last/optimizer.safetensors", bytes);
  EXPECT_THAT(train("damaged", "--epochs 3"),
              ExitsWith(0, "falling back to damaged/checkpoints/step-00000010"));
  expect_same_runs("whole", "damaged");
}

TEST_F(Train, AFailedWriteNamesThePathAndLosesNothing) {
  EXPECT_THAT(train("train.src/run", ""), ExitsWith(1, "train.src/run: Not a directory"));

  ASSERT_THAT(train("stopped", "--epochs 1"), Succeeds());
  // Files can have 12 KiB: enough for the log, but not for the optimiser's state.
  EXPECT_THAT(Process(folder.path(), tiny("stopped", "--epochs 2"), "ulimit -f 24").finish(),
              ExitsWith(1, ".safetensors: File too large"));
  EXPECT_EQ(progress("stopped").step, 5);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "stopped/checkpoints"), {}), 1);
}

TEST_F(Train, SkipsGradientsThatAreNotFiniteAndStopsAtSeveral) {
  ASSERT_THAT(train("start", "--train-steps 1 --tie-embeddings none"), Succeeds());
  // The last token's logit overflows, on the last shard alone.
  write_weights_file(folder / "start/last/model.safetensors",
                     open_model(folder / "start").info().config, /*int8=*/false,
                     [&](const std::string& name, int64_t, std::span<float> values) {
                       std::fill(values.begin(), values.end(), name == "output.bias" ? 9 : 0.1);
                       if (name == "softmax.weight") std::fill_n(values.rbegin(), 8, 3e38);
                     });
  const Outcome outcome = train(
      "run", "--init-from start --save-every 1 --devices cpu:0-3 --replicas 2 --vocab-shards 2");
  EXPECT_THAT(outcome, AllOf(ExitsWith(1, "step 1: the gradient is not finite"),
                             ExitsWith(1, "5 gradients in a row")));
  EXPECT_EQ(progress("run").step, 4);
  EXPECT_FALSE(fs::exists(folder / "run/best"));
  EXPECT_TRUE(folder.read("run/last/model.safetensors") ==
              folder.read("start/last/model.safetensors"));
}

TEST_F(Train, ALayerLargerThanAnyDeviceTrainsContinuesAndTranslates) {
  // A layer has 2 MiB of weights, and four times that in training.
  const std::string model = "--num-layers 1 --hidden-size 256 --learning-rate 0.001 --epochs ";
  ASSERT_THAT(train("whole", model + "2"), Succeeds());
  EXPECT_THAT(train("divided", model + "1 --devices cpu:0-5 --memory-limit 7MiB"),
              ExitsWith(0, "layer shards"));
  EXPECT_THAT(train("divided", model + "2 --devices cpu:0-2 --layer-shards 3"),
              ExitsWith(0, "3 layer shards"));
  EXPECT_THAT(metric("divided", "valid", "perplexity"),
              Pointwise(DoubleNear(1e-3), metric("whole", "valid", "perplexity")));
  const std::string translate = "translate --input valid.src --max-input-length 8 --model ";
  const Outcome found = run(translate + "divided --devices cpu:0-7 --memory-limit 1900KiB");
  EXPECT_THAT(found, Succeeds());
  EXPECT_EQ(found.output, run(translate + "whole").output);
}

TEST_F(Train, StopsEarlyWithItsPatienceCarriedOver) {
  const std::string options =
      "--learning-rate 0 --early-stopping 3 --best-metric chrf --keep-checkpoints 1";
  ASSERT_THAT(train("run", options + " --epochs 3"), Succeeds());
  EXPECT_THAT(train("run", "--epochs 9"), ExitsWith(0, "stopping early"));
  EXPECT_THAT(metric("run", "valid", "step"), ElementsAre(5, 10, 15, 20));
  EXPECT_EQ(metric("run", "valid", "chrf").front(), progress("run").best->score);
  EXPECT_EQ(fs::canonical(folder / "run/best").filename(), "step-00000005");
  EXPECT_THAT(train("run", ""), ExitsWith(0, "nothing is left to do"));
  EXPECT_THAT(train("run", "--beam-size 1 --dry-run"), ExitsWith(0, "chosen afresh"));
  EXPECT_THAT(train("run", "--best-metric bleu"), ExitsWith(0, "chosen afresh"));
}

TEST_F(Train, StartsFromAnotherModelsWeightsAndValidatesThemFirst) {
  ASSERT_THAT(train("first", "--epochs 2"), Succeeds());
  write_corpus("other", 16);
  const std::string command =
      "--init-from first --output-dir second --train-source other.src --train-target other.tgt "
      "--valid-source valid.src --valid-target valid.tgt --devices cpu:0 --threads 1 ";
  EXPECT_THAT(run(command + "--hidden-size 16"), ExitsWith(2, "--hidden-size was 8 and is now 16"));
  ASSERT_THAT(run(command + "--train-steps 2"), Succeeds());
  EXPECT_EQ(metric("second", "valid", "step").front(), 0);
  EXPECT_NEAR(metric("second", "valid", "perplexity").front(), progress("first").best->score, 1e-4);
  EXPECT_THAT(run(command + "--train-steps 3"), ExitsWith(0, "continuing from second"));
}

TEST_F(Train, WritesNothingOnADryRunOrBadInput) {
  const Outcome dry = train("run", "--dry-run --cache-dir cache");
  EXPECT_THAT(dry, ExitsWith(0, "Training pairs: 40 kept"));
  EXPECT_THAT(dry.output, HasSubstr("cpu:0"));
  EXPECT_THAT(dry.output, HasSubstr("\nat most: "));
  // The data are refused before the absent device is even looked for.
  EXPECT_THAT(train("run", "--train-target valid.tgt --devices cuda:99"),
              ExitsWith(2, "valid.tgt"));
  EXPECT_THAT(train("run", "--valid-size 0 --early-stopping 2"), ExitsWith(2, "needs validation"));
  EXPECT_THAT(run("--output-dir run"), ExitsWith(2, "give --train-source"));
  EXPECT_FALSE(fs::exists(folder / "run"));
  EXPECT_FALSE(fs::exists(folder / "cache"));

  EXPECT_EQ(train("run", "--memory-limit 4KiB").status, 3);
  EXPECT_THAT(train("run", "--valid-size 0 --train-steps 1"), ExitsWith(0, "no best checkpoint"));
}

}  // namespace
}  // namespace nmt
