#include "nmt/checkpoint/run_folder.h"
#include "tests/nmt/commands/program.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;

class Export : public ProgramTest {
 protected:
  void SetUp() override {
    ASSERT_THAT(train("run", "--train-steps 4 --save-every 1 --min-length 1"), Succeeds());
  }

  static std::string step(int number) { return fmt::format("run/checkpoints/step-{:08}", number); }

  std::vector<float> weights_of(const std::string& model) const {
    std::vector<float> all;
    open_model(folder / model).read([&](const auto&, auto, int64_t, std::span<float> values) {
      all.insert(all.end(), values.begin(), values.end());
    });
    return all;
  }
};

TEST_F(Export, OneModelKeepsJustWhatDecodingNeeds) {
  fs::create_directory(folder / "model");
  ASSERT_THAT(run("export --output-dir model/ run"), Succeeds());
  std::vector<std::string> files;
  for (const auto& entry : fs::directory_iterator(folder / "model")) {
    const Path& file = entry.path();
    files.push_back(file.filename());
    EXPECT_EQ(folder.read(file), folder.read("run/best" / file.filename())) << file;
  }
  EXPECT_THAT(files, testing::UnorderedElementsAre("config.json", "model.safetensors",
                                                   "source.vocab", "target.vocab"));
  EXPECT_THAT(run("translate --model model --devices cpu:0 < valid.src"), Succeeds());
}

TEST_F(Export, AveragesTheLastOrTheNamedCheckpoints) {
  ASSERT_THAT(run("export run --last 3 --output-dir deep/last"), Succeeds());
  ASSERT_THAT(run(fmt::format("export --output-dir named {} {} {}", step(4), step(2), step(3))),
              Succeeds());
  std::vector<float> mean(weights_of(step(1)).size());
  for (const int number : {2, 3, 4}) {
    const std::vector<float> weights = weights_of(step(number));
    for (size_t i = 0; i < mean.size(); ++i) mean[i] += weights[i] / 3;
  }
  const auto is_the_mean = testing::Pointwise(testing::FloatNear(1e-7), mean);
  EXPECT_THAT(weights_of("deep/last"), is_the_mean);
  EXPECT_THAT(weights_of("named"), is_the_mean);
  EXPECT_THAT(weights_of(step(3)), testing::Not(is_the_mean));
}

TEST_F(Export, RefusesWhatItCannotAverageAndLeavesNothing) {
  ASSERT_THAT(train("wide", "--train-steps 1 --hidden-size 9 --embedding-size 8"), Succeeds());
  ASSERT_THAT(train("words", "--train-steps 1 --vocab-size 17"), Succeeds());
  const std::pair<const char*, const char*> cases[] = {
      {"run wide", "--hidden-size is '8' and '9'"},    {"run words", "vocabularies differ"},
      {"run --last 5", "has 4 checkpoints"},           {"run/last --last 1", "one run folder"},
      {"run nowhere", "no model folder nowhere"},      {"", "export needs --model"},
      {"run --output-dir wide", "overwrites nothing"},
  };
  for (const auto& [arguments, message] : cases) {
    EXPECT_THAT(run(fmt::format("export --output-dir out {}", arguments)), ExitsWith(2, message));
  }
  EXPECT_THAT(Process(folder.path(), "export --output-dir out run", "ulimit -f 2").finish(),
              ExitsWith(1, "File too large"));
  EXPECT_FALSE(fs::exists(folder / "out"));
}

}  // namespace
}  // namespace nmt
