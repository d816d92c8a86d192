#include "nmt/checkpoint/export.h"

#include <cmath>
#include <map>

#include "nmt/checkpoint/run_layout.h"
#include "src/base/folders.h"
#include "src/base/log.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;

// Runs from different seeds have nearly orthogonal weights, and a fine-tuned model stays near its
// base.
constexpr double kLeastRelated = 0.5;

// The mean of some models' weights. It lies in a scratch file, so it may exceed the memory.
class MeanWeights {
 public:
  explicit MeanWeights(Path scratch_folder) : scratch_folder_(std::move(scratch_folder)) {}

  // Returns the cosine of the angle between the model and the mean of those before it.
  double add(const SavedModel& model) {
    double product = 0;
    double own_squares = 0;
    double mean_squares = 0;
    FileWriter file = FileWriter::scratch(scratch_folder_);
    std::map<std::string, uint64_t> starts;
    ++count_;
    model.read(
        [&](const std::string& name, ParameterState, int64_t first, std::span<float> values) {
          starts.emplace(name, file.bytes_written() / sizeof(float));
          if (count_ > 1) {
            const float* mean = at(name, first);
            for (size_t i = 0; i < values.size(); ++i) {
              product += double{values[i]} * mean[i];
              own_squares += double{values[i]} * values[i];
              mean_squares += double{mean[i]} * mean[i];
              values[i] = static_cast<float>(mean[i] + (double{values[i]} - mean[i]) / count_);
            }
          }
          file.write_array(values);
        });
    file.flush();
    mean_ = MappedFile(file.reading_path());
    file_.emplace(std::move(file));  // On some FUSE mounts, a mapping dies with its file's name.
    starts_ = std::move(starts);
    return count_ > 1 ? product / std::sqrt(own_squares * mean_squares) : 1;
  }

  const float* at(const std::string& name, int64_t first) const {
    return reinterpret_cast<const float*>(mean_.bytes().data()) + starts_.at(name) + first;
  }

 private:
  Path scratch_folder_;
  std::optional<FileWriter> file_;
  MappedFile mean_;
  std::map<std::string, uint64_t> starts_;
  int count_ = 0;
};

// With --last, the oldest first.
std::vector<SavedModel> chosen_models(const std::vector<Path>& given, std::optional<int> last) {
  std::vector<SavedModel> models;
  if (!last) {
    std::ranges::transform(given, std::back_inserter(models), open_model);
    return models;
  }
  if (given.size() > 1 || holds_model(given.front())) {
    throw InputError("--last takes one run folder, not checkpoints");
  }
  models = open_last_models(given.front(), *last);
  if (std::ssize(models) < *last) {
    throw InputError(
        "{} has {} checkpoints; lower --last {}, or train with more --keep-checkpoints",
        given.front().string(), models.size(), *last);
  }
  return models;
}

// Their folders may have been removed since they were opened.
bool in_one_run(const SavedModel& a, const SavedModel& b) {
  const auto parent = [](const SavedModel& model) {
    std::error_code gone;
    const Path folder = fs::canonical(model.folder(), gone);
    return gone ? fs::canonical(model.folder().parent_path()) : folder.parent_path();
  };
  return parent(a) == parent(b) && parent(a).filename() == kCheckpoints;
}

// What it was trained with from random weights on, if that is known and has never changed.
std::optional<OptionValues> constant_recipe(const SavedModel& model) try {
  RunState state = read_state(model.folder());
  if (!state.origin || !state.origin->model.empty() || !state.progress.pinned.empty())
    return std::nullopt;
  OptionValues recipe = {{"corpus", {state.corpus}}};
  const OptionTable table(state.config);
  for (const OptionInfo& row : table.rows()) {
    if ((row.traits & kSteers) == kSteers) recipe.emplace(row.name, row.get());
  }
  return recipe;
} catch (const InputError&) {
  return std::nullopt;  // An exported model has no state.
}

// Runs that share only their seed keep a high cosine, and their average is still worse than either.
bool trained_apart(const SavedModel& a, const SavedModel& b) {
  const std::optional<OptionValues> recipe_a = constant_recipe(a);
  const std::optional<OptionValues> recipe_b = constant_recipe(b);
  return recipe_a && recipe_b && recipe_a != recipe_b;
}

void check_alike(const SavedModel& first, const SavedModel& other) {
  const auto refuse = [&](std::string_view difference) {
    throw InputError("cannot average {} and {}: {}; choose checkpoints of one run",
                     first.folder().string(), other.folder().string(), difference);
  };
  const ModelInfo& a = first.info();
  const ModelInfo& b = other.info();
  const OptionValues others = given_values(config_for(b.config, b.tokenizer.settings()));
  for (const auto& [name, words] : given_values(config_for(a.config, a.tokenizer.settings()))) {
    if (!others.contains(name) || words == others.at(name)) continue;
    refuse(fmt::format("--{} is '{}' and '{}'", name, words.front(), others.at(name).front()));
  }
  if (a.tokenizer.fingerprint() != b.tokenizer.fingerprint()) refuse("their vocabularies differ");
  if (a.config != b.config) refuse("their shapes differ");
  if (trained_apart(first, other))
    refuse("they are of separate runs, which translate --ensemble can combine");
}

}  // namespace

OptionTable options_of(ExportConfig& config) {
  OptionTable options;
  options.add(
      Section::kInputOutput,
      {{"model",
        config.models,
        {ValueType::Kind::kPaths, "FOLDER..."},
        "Checkpoints or runs, also without this name; several are averaged",
        kRequired},
       {"last", config.last, integer(1, kMaxListWords), "Average the run's last N checkpoints"},
       {"output-dir", config.output_dir, kFolder, "A new folder for the model", kRequired},
       {"precision",
        config.precision,
        {ValueType::Kind::kText, "fp32|int8"},
        "int8 takes a quarter of the space, and decodes as --precision int8 does"}});
  return options;
}

void export_model(const ExportConfig& config) {
  // Checked here, since a config file may hold any precision for the other commands.
  if (*config.precision != "fp32" && *config.precision != "int8")
    throw InputError("--precision takes one of fp32|int8 for an export, not '{}'",
                     *config.precision);
  const Path& wanted = *config.output_dir;
  Path output = fs::weakly_canonical(fs::absolute(wanted));
  if (!output.has_filename()) output = output.parent_path();
  if (fs::exists(output) &&
      !(fs::is_directory(output) && (fs::is_empty(output) || is_unfinished(output)))) {
    throw InputError("--output-dir {} is in use, and export overwrites nothing; name a new folder",
                     wanted.string());
  }
  const std::vector<SavedModel> models = chosen_models(*config.models, config.last);
  for (const SavedModel& model : models) check_alike(models.front(), model);

  create_whole(output, [&] {
    MeanWeights mean(output);
    for (const SavedModel& model : models) {
      inform("reading {}", model.folder().string());
      const double cosine = mean.add(model);
      if (cosine >= kLeastRelated || in_one_run(models.front(), model)) continue;
      throw InputError(
          "cannot average {} and {}: they do not descend from one run (the cosine of their weights "
          "is {:.2f}), so the average would be far worse than either. To combine them, translate "
          "with --ensemble",
          models.front().folder().string(), model.folder().string(), cosine);
    }
    ModelInfo info = models.back().info();
    info.int8 = *config.precision == name_of(Precision::kInt8);
    write_model(
        output, info,
        [&](const std::string& name, ParameterState, int64_t first, std::span<float> values) {
          std::copy_n(mean.at(name, first), values.size(), values.begin());
        });
  });
  inform("wrote {}", wanted.string());
}

}  // namespace nmt
