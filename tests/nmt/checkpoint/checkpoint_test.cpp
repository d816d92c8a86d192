#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "nmt/checkpoint/run_folder.h"
#include "nmt/config/option_table.h"
#include "src/base/random.h"
#include "tests/support/data.h"
#include "tests/support/messages.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string safetensors(const std::string& header, const std::vector<float>& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string(reinterpret_cast<const char*>(data.data()), data.size() * sizeof(float));
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

// As another tool might write it: in another order, unaligned, with no checksum.
constexpr const char* kForeignHeader =
    R"({"b":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},)"
    R"("a":{"dtype":"F32","shape":[1,2],"data_offsets":[4,12]}})";

std::vector<float> read_a_and_b(const std::string& bytes) {
  const TempFolder folder;
  std::vector<float> all(3);
  SafetensorsFile(folder.write("file", bytes), {{"a", {1, 2}}, {"b", {1}}})
      .read([&](size_t tensor, int64_t, std::span<float> values) {
        std::copy(values.begin(), values.end(), all.begin() + 2 * tensor);
      });
  return all;
}

TEST(Safetensors, ReadsOtherToolsFiles) {
  EXPECT_THAT(read_a_and_b(safetensors(kForeignHeader, {3, 1, 2})), ElementsAre(1, 2, 3));
}

TEST(Safetensors, RefusesAllElseWithTheReason) {
  const auto with = [](std::string_view from, const std::string& to) {
    return safetensors(replaced(kForeignHeader, from, to), {3, 1, 2});
  };
  const std::pair<std::string, const char*> cases[] = {
      {"", "ends too soon"},
      {"PK\3\4 is a zip file", "header is over"},
      {safetensors("[]", {}), "not a JSON object"},
      {safetensors(std::string(100'000, '['), {}), "nested over 16 deep"},
      {safetensors(kForeignHeader, {3, 1}), "ends before a does"},
      {safetensors(kForeignHeader, {3, 1, 2, 0}), "goes on after"},
      {safetensors(kForeignHeader, {3, 1, INFINITY}), "a is not finite"},
      {with("F32", "BF16"), "b is BF16"},
      {with("[1,2]", "[2,1]"), "a has the shape [2,1], but config.json implies [1,2]"},
      {with("[1,2]", "[1,1e999]"), "not JSON"},
      {with("[4,12]", "[0,8]"), "overlap"},
      {with("[4,12]", "[4,8]"), "do not match its shape"},
      {with("[4,12]", "[-4,4]"), "no proper data_offsets"},
      {with("[4,12]", "[18446744073709551612,4]"), "ends before a does"},
      {with("\"b\"", "\"c\""), "\"b\" is missing"},
      {with("{", R"({"c":0,)"), "c is a tensor too many"},
      {with("{", R"({"__metadata__":{"nmt_train.crc32":"00000000"},)"), "fail their checksum"},
  };
  for (const auto& [bytes, message] : cases) {
    EXPECT_THAT(error_of([&bytes = bytes] { read_a_and_b(bytes); }), HasSubstr(message));
  }
}

TEST(Safetensors, StreamsLargeTensorsInStretches) {
  const TempFolder folder;
  const std::vector<StoredTensor> tensors = {{"large", {1100, 1001}}};
  write_safetensors(folder / "file", tensors, [&](size_t, int64_t first, std::span<float> values) {
    EXPECT_LT(std::ssize(values), tensors[0].size());
    for (float& value : values) value = first++;
  });
  int64_t right = 0;
  SafetensorsFile(folder / "file", tensors).read([&](size_t, int64_t first, auto values) {
    for (const float value : values) right += value == first++ ? 1 : 0;
  });
  EXPECT_EQ(right, tensors[0].size());
}

float value_at(const std::string& name, ParameterState state, int64_t index) {
  return uniform(derive_key(static_cast<uint64_t>(state), name), index);
}

void fill(const std::string& name, ParameterState state, int64_t first, std::span<float> values) {
  for (float& value : values) value = value_at(name, state, first++);
}

class RunFolderTest : public testing::Test {
 protected:
  RunFolderTest() {
    const Path words = temp.write("words", "one\ntwo\n");
    model = {
        .config = {6, 6, 2, 3, 1, 2, AttentionKind::kGeneral, Tying::kTarget},
        .tokenizer = Tokenizer::create(
            {.settings = kWords, .source_vocab = words, .target_vocab = words}, {}),
    };
    model.decoding.beam_size = 3;
    run.rewind({}, /*keep=*/2);
  }

  Path save(int64_t step, std::optional<Progress::Best> best = {}) {
    return run.save(model, {.progress = {.step = step, .best = best}}, fill);
  }
  std::set<std::string> saved() const {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(run.path() / "checkpoints")) {
      names.insert(entry.path().filename());
    }
    return names;
  }
  void edit(const Path& file, std::string_view from, std::string_view to) const {
    temp.write(file, replaced(temp.read(file), from, to));
  }

  TempFolder temp;
  RunFolder run{temp / "run"};
  ModelInfo model;
};

TEST_F(RunFolderTest, ACheckpointHoldsAllThatWasSaved) {
  const RunState state{
      .progress = {12, {3, 4}, 0.1 + 0.2, 77, 1, {{512, 19}}, true, {{8, 1.0 / 3}}, 2, {3, 8}},
      .config =
          config_from<TrainConfig>({{"train-source", {"/a \"b\"\n", "/c"}}, {"dropout", {"0.25"}}}),
      .corpus = "corpus",
      .validation = "validation",
      .origin = Origin{"/gr\xfcn", 7}};
  const Checkpoint checkpoint(run.save(model, state, fill));
  RunState loaded = checkpoint.state();
  loaded.config_checksum = 0;
  EXPECT_EQ(state_text(loaded), state_text(state));
  EXPECT_EQ(given_values(loaded.config), given_values(state.config));
  EXPECT_EQ(loaded.progress.loss_scale, state.progress.loss_scale);
  EXPECT_EQ(loaded.progress.pinned, state.progress.pinned);
  EXPECT_EQ(loaded.origin->model, state.origin->model);
  EXPECT_EQ(loaded.progress.loss_sum, state.progress.loss_sum);
  EXPECT_EQ(checkpoint.model().info().config, model.config);
  EXPECT_EQ(given_values(checkpoint.model().info().decoding), given_values(model.decoding));

  int64_t right = 0;
  checkpoint.read([&](const std::string& name, ParameterState kind, int64_t first, auto values) {
    for (const float value : values) right += value == value_at(name, kind, first++) ? 1 : 0;
  });
  EXPECT_EQ(right, 3 * parameter_count(model.config));
}

TEST_F(RunFolderTest, KeepsTheLastOnesAndTheBest) {
  save(1);
  EXPECT_EQ(open_model(run.path()).folder().filename(), "step-00000001");
  for (int step = 2; step <= 6; ++step) save(step, {{2, 1.5}});
  EXPECT_THAT(saved(), ElementsAre("step-00000002", "step-00000005", "step-00000006"));
  EXPECT_EQ(fs::read_symlink(run.path() / "last"), "checkpoints/step-00000006");
  EXPECT_EQ(fs::read_symlink(run.path() / "best"), "checkpoints/step-00000002");
  EXPECT_EQ(open_model(run.path()).folder().filename(), "step-00000002");
}

TEST_F(RunFolderTest, DamageToAnyFileFallsBackLoudly) {
  save(1);
  const Path newest = save(2);
  const std::vector<Path> files(fs::directory_iterator(newest), {});
  ASSERT_EQ(files.size(), 6U);
  for (const Path& file : files) {
    const std::string whole = temp.read(file);
    std::string flipped = whole;
    flipped[whole.size() - 3] ^= 1;
    for (const std::string& damaged : {flipped, whole.substr(0, whole.size() / 2), std::string()}) {
      temp.write(file, damaged);
      EXPECT_THAT(
          log_of([&] { EXPECT_EQ(newest_checkpoint(run.path())->state().progress.step, 1); }),
          AllOf(HasSubstr(file.string()), HasSubstr("falling back")));
    }
    temp.write(file, whole);
  }
  run.rewind({.step = 1}, 2);
  EXPECT_THAT(saved(), ElementsAre("step-00000001", "step-00000002.damaged"));
  EXPECT_EQ(fs::read_symlink(run.path() / "last"), "checkpoints/step-00000001");

  fs::remove(run.path() / "last/state.json");
  EXPECT_THAT(error_of([&] { newest_checkpoint(run.path()); }), HasSubstr("no checkpoint"));
}

TEST_F(RunFolderTest, RandomDamageIsRefusedOrHarmless) {
  const Path folder = save(1);
  const std::string state = state_text(Checkpoint(folder).state());
  for (const char* name : {"config.json", "state.json", "model.safetensors"}) {
    const std::string whole = temp.read(folder / name);
    for (uint64_t seed = 0; seed < 200; ++seed) {
      std::string bytes = whole;
      bytes[derive_key(seed, 0) % bytes.size()] ^= 1 << derive_key(seed, 1) % 8;
      temp.write(folder / name, bytes);
      error_of([&] {
        const Checkpoint checkpoint(folder);
        EXPECT_EQ(state_text(checkpoint.state()), state);
        checkpoint.read([](const std::string& tensor, auto kind, int64_t first, auto values) {
          for (const float value : values) ASSERT_EQ(value, value_at(tensor, kind, first++));
        });
      });
    }
    temp.write(folder / name, whole);
  }
}

TEST_F(RunFolderTest, ANewerFormatIsNotTakenForDamage) {
  save(1);
  edit(save(2) / "config.json", "\"format_version\": 3", "\"format_version\": 4");
  EXPECT_THAT(error_of([&] { newest_checkpoint(run.path()); }), HasSubstr("a later nmt_train"));
}

TEST_F(RunFolderTest, AModelNeedsOnlyItsShapeWeightsAndTokenizer) {
  const Path folder = save(1);
  fs::remove(folder / "state.json");
  fs::remove(folder / "optimizer.safetensors");
  const std::string config = R"({"format_version": 1, "model": {"source_vocab_size": 6,
      "target_vocab_size": 6, "embedding_size": 2, "hidden_size": 3, "encoder_layers": 1,
      "decoder_layers": 2, "attention": "general", "tie_embeddings": "target"},
      "decoding": {"output": "/elsewhere", "devices": "cuda:7", "epochs": 3, "beam-size": 3}})";
  temp.write(folder / "config.json", config);
  EXPECT_EQ(given_values(open_model(folder).info().decoding), given_values(model.decoding));

  const std::array<const char*, 3> cases[] = {
      {"\"hidden_size\": 3", "\"hidden_size\": 4", "but config.json implies"},
      {"\"hidden_size\": 3", "\"hidden_size\": 4294967299", "from 1 to 65536"},
      {"\"encoder_layers\": 1", "\"encoder_layers\": \"1\"", "takes a whole number"},
      {"\"source_vocab_size\": 6", "\"source_vocab_size\": 5", "has 6 source and 6 target tokens"},
      {"general", "luong", "takes one of additive|general"},
      {"\"beam-size\": 3", "\"beam-size\": -3", "--beam-size takes"},
  };
  for (const auto& [from, to, message] : cases) {
    temp.write(folder / "config.json", replaced(config, from, to));
    EXPECT_THAT(error_of([&] { open_model(folder); }), HasSubstr(message));
  }
}

TEST_F(RunFolderTest, WeightsThatAreNotFiniteAreNeverSaved) {
  save(1);
  const auto poison = [](const std::string& name, ParameterState, int64_t,
                         std::span<float> values) {
    values.back() = name == "output.bias" ? NAN : 0;
  };
  EXPECT_THAT(error_of<Error>([&] { run.save(model, {.progress = {.step = 2}}, poison); }),
              HasSubstr("output.bias is no longer finite"));
  EXPECT_THAT(saved(), ElementsAre("step-00000001"));
}

TEST_F(RunFolderTest, RewindingMendsWhatAKillOrACopyLeft) {
  save(1);
  fs::remove(run.path() / "last");
  fs::create_directory(run.path() / "best");
  fs::create_directory(run.path() / "checkpoints/step-00000003");
  fs::copy(run.path() / "checkpoints/step-00000001", run.path() / "checkpoints/step-00000004");
  temp.write("run/checkpoints/step-00000004/.unfinished", "");
  EXPECT_EQ(saved_folders(run.path()).size(), 1U);
  run.rewind({.step = 1, .best = {{1, 2.0}}}, 2);
  EXPECT_THAT(saved(), ElementsAre("step-00000001"));
  EXPECT_EQ(fs::read_symlink(run.path() / "last"), fs::read_symlink(run.path() / "best"));
}

TEST_F(RunFolderTest, ACheckpointThatWasMovedAwayLosesOnlyItsLink) {
  const Path first = save(1);
  fs::rename(first, temp / "archive");
  fs::create_directory_symlink(temp / "archive", first);
  save(2);
  save(3);
  EXPECT_THAT(saved(), ElementsAre("step-00000002", "step-00000003"));
  EXPECT_EQ(Checkpoint(temp / "archive").state().progress.step, 1);
}

TEST_F(RunFolderTest, RefusesACheckpointLargerThanTheDisk) {
  EXPECT_THAT(error_of<Error>([&] { run.check_room(int64_t{1} << 60); }),
              AllOf(HasSubstr(run.path().string()), HasSubstr("free, but a checkpoint takes")));
}

}  // namespace
}  // namespace nmt
