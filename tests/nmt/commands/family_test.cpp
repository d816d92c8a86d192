// The models beyond GNMT's, frozen tensors, and ensembles.
#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/nmt/commands/program.h"

namespace nmt {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Not;
using testing::Pointwise;

class Family : public ProgramTest {
 protected:
  int format_of(const std::string& name) const {
    return nlohmann::json::parse(folder.read(name + "/last/config.json"))["format_version"];
  }
  std::vector<double> scores(const std::string& models, const std::string& target) const {
    return numbers_in(
        run("score --source valid.src --devices cpu:0 --target " + target + models).output);
  }
};

TEST_F(Family, EveryModelIsWrittenInTheNewestFormatAndContinues) {
  const std::array cases = {"",
                            "--encoder bidirectional --num-layers 1",
                            "--residual false",
                            "--residual false --num-layers 3",
                            "--norm none",
                            "--scale-embeddings false",
                            "--cell gru",
                            "--attention dot",
                            "--encoder bidirectional",
                            "--encoder unidirectional",
                            "--decoder input-feeding"};
  for (int i = 0; const char* options : cases) {
    const std::string name = std::to_string(i++);
    ASSERT_THAT(train(name, options + std::string(" --train-steps 1")), Succeeds());
    EXPECT_EQ(format_of(name), 3) << options;
    EXPECT_THAT(train(name, options + std::string(" --train-steps 2")), Succeeds()) << options;
  }
  EXPECT_THAT(train("0", "--cell gru"), ExitsWith(2, "--cell was lstm and is now gru"));
  EXPECT_THAT(train("0", "--norm none"), ExitsWith(2, "--norm was rms and is now none"));
}

TEST_F(Family, OnlyARunFromRandomWeightsGetsWeightDecayAndItKeepsIt) {
  const auto decay_of = [&](const std::string& name, const std::string& options) {
    EXPECT_THAT(train(name, options), Succeeds());
    return nlohmann::json::parse(folder.read(name + "/last/state.json"))["options"]["weight-decay"];
  };
  EXPECT_EQ(decay_of("new", "--train-steps 1"), 0.4);
  EXPECT_EQ(decay_of("new", "--train-steps 2"), 0.4);
  EXPECT_EQ(decay_of("tuned", "--train-steps 1 --init-from new"), 0);
  EXPECT_EQ(decay_of("given", "--train-steps 1 --weight-decay 0.05"), 0.05);
  EXPECT_EQ(decay_of("given", "--train-steps 2"), 0.05);
}

TEST_F(Family, ContinuesExactlyWithFrozenTensorsWhichHaveNoOptimizerState) {
  const std::string options =
      "--cell gru --decoder input-feeding --freeze encoder decoder.0.bias --precision bf16 "
      "--weight-decay 0.1 --adam-betas 0.8,0.98 --train-steps ";
  ASSERT_THAT(train("whole", options + "4"), Succeeds());
  ASSERT_THAT(train("halves", options + "2"), Succeeds());
  ASSERT_THAT(train("halves", "--precision bf16 --train-steps 4"), Succeeds());
  EXPECT_EQ(folder.read("halves/last/model.safetensors"),
            folder.read("whole/last/model.safetensors"));
  EXPECT_THAT(folder.read("whole/last/optimizer.safetensors"),
              AllOf(HasSubstr("decoder.0.weight_ih.exp_avg"), Not(HasSubstr("encoder"))));
  EXPECT_THAT(train("whole", "--freeze output --train-steps 5"), ExitsWith(2, "--freeze was"));
  EXPECT_THAT(train("typo", "--freeze encodr"),
              ExitsWith(2, "start with source_embedding, encoder.0"));
  EXPECT_THAT(train("all", "--freeze s e d a o"), ExitsWith(2, "nothing to train"));
  EXPECT_THAT(train("betas", "--adam-betas 0.9"), ExitsWith(2, "takes 2 numbers"));
}

TEST_F(Family, APlanSaysWhatInputFeedingCostsOnSeveralDevices) {
  const std::string plan = "plan --decoder input-feeding --hidden-size 1024 --hardware ";
  EXPECT_THAT(run(plan + "2xa100").output, HasSubstr("--decoder gnmt is predicted to train"));
  EXPECT_THAT(run(plan + "a100").output, Not(HasSubstr("--decoder gnmt")));
}

TEST_F(Family, AnEnsembleTakesTheMeanOfProbabilitiesOnAnyDevices) {
  ASSERT_THAT(train("a", "--epochs 6"), Succeeds());
  ASSERT_THAT(train("b", "--epochs 2 --seed 2 --cell gru --decoder input-feeding --hidden-size 6"),
              Succeeds());
  folder.write("empty", std::string(6, '\n'));  // Each target is then one token, </s>.
  std::vector<double> mean = scores(" --model a", "empty");
  for (size_t i = 0; const double other : scores(" --model b", "empty")) {
    mean.at(i) = std::log((std::exp(mean[i]) + std::exp(other)) / 2);
    ++i;
  }
  EXPECT_THAT(scores(" --ensemble a b", "empty"), Pointwise(DoubleNear(1e-5), mean));

  const std::string translate = "translate --input valid.src --length-penalty 0 --min-length 2 ";
  EXPECT_EQ(run(translate + "--ensemble a a").output, run(translate + "--model a").output);
  const std::string found = run(translate + "--ensemble a b --devices cpu:0").output;
  for (const char* devices : {"cpu:0-1", "cpu:0-4"})
    EXPECT_EQ(run(translate + "--ensemble a b --devices " + devices).output, found) << devices;
  folder.write("found", found);
  const std::string listed = run(translate + "--ensemble a b --n-best 1").output;
  std::vector<double> searched;
  for (const std::string_view line : split_words(listed, "\n"))
    searched.push_back(std::stod(std::string(line.substr(line.rfind(' ')))));
  ASSERT_EQ(searched.size(), 6);
  EXPECT_THAT(scores(" --ensemble a b", "found"), Pointwise(DoubleNear(1e-4), searched));
  EXPECT_THAT(run(translate + "--ensemble a b --top-k 3"), Succeeds());

  ASSERT_THAT(train("other", "--train-steps 1 --vocab-size 15"), Succeeds());
  EXPECT_THAT(run(translate + "--ensemble a other"), ExitsWith(2, "must share a tokenizer"));
}

TEST_F(Family, ExportRefusesToAverageModelsThatAreNotRelated) {
  ASSERT_THAT(train("a", "--train-steps 2"), Succeeds());
  ASSERT_THAT(train("b", "--train-steps 2 --seed 2"), Succeeds());
  ASSERT_THAT(train("tuned", "--train-steps 2 --seed 2 --init-from a"), Succeeds());
  EXPECT_THAT(run("export a b --output-dir unrelated"), ExitsWith(2, "--ensemble"));
  ASSERT_THAT(train("same-seed", "--train-steps 2 --dropout 0.4"), Succeeds());
  EXPECT_THAT(run("export a same-seed --output-dir unrelated"), ExitsWith(2, "separate runs"));
  EXPECT_FALSE(std::filesystem::exists(folder / "unrelated"));
  std::filesystem::copy(folder / "a/checkpoints/step-00000002", folder / "archived");
  ASSERT_THAT(train("a", "--train-steps 4 --learning-rate 0.01"), Succeeds());
  EXPECT_THAT(run("export archived a/last --output-dir stages"), Succeeds());
  EXPECT_THAT(run("export a tuned/last --output-dir related"),
              testing::AllOf(Succeeds(), Not(ExitsWith(0, "--ensemble"))));
}

}  // namespace
}  // namespace nmt
