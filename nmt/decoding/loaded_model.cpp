#include "nmt/decoding/loaded_model.h"

#include "nmt/checkpoint/run_folder.h"
#include "nmt/engine/devices.h"
#include "src/base/context.h"

namespace nmt {
namespace {

constexpr int kTypicalLength = 32;

std::vector<SavedModel> open_models(const DecodeConfig& config) {
  if (config.model && config.ensemble) throw InputError("give --model or --ensemble, not both");
  if (!config.model && !config.ensemble)
    throw InputError("decoding needs --model, a checkpoint or a run folder, or --ensemble");
  std::vector<SavedModel> models;
  for (const Path& folder : config.model ? std::vector{*config.model} : *config.ensemble) {
    models.push_back(open_model(folder));
    if (models.back().info().tokenizer.fingerprint() == models[0].info().tokenizer.fingerprint())
      continue;
    throw InputError(
        "the models of an --ensemble must share a tokenizer, but {} and {} do not; train them on "
        "the same text, or with the same --sentencepiece-model or vocabularies",
        models[0].folder().string(), models.back().folder().string());
  }
  if (models.empty()) throw InputError("--ensemble needs a model");
  return models;
}

}  // namespace

LoadedModel::LoadedModel(const DecodeConfig& config)
    : config_(config), saved_(open_models(config)), info_(saved_.front().info()) {
  const auto is_int8 = [](const SavedModel& model) { return model.info().int8; };
  if (*config_.precision == "auto" && !config_.devices->starts_with(name_of(DeviceKind::kCuda)) &&
      std::ranges::all_of(saved_, is_int8)) {
    config_.precision = name_of(Precision::kInt8);
  }
}

void LoadedModel::make_room(const Workload& needed, const SearchOptions& options) {
  if (engine_) return engine_->make_room(needed);
  use_fewest_devices(config_, std::bind_front(&LoadedModel::load, this, needed, options));
  saved_.clear();
}

void LoadedModel::load(Workload workload, const SearchOptions& options,
                       const std::vector<DeviceSpec>& devices) {
  workload.model = info_.config;
  for (const SavedModel& other : std::span(saved_).subspan(1))
    workload.other_models.push_back(other.info().config);
  workload.typical_batch = {
      .sentences = options.batch_size_on(devices.front()),
      .source_length = std::clamp(workload.longest_source, 1, kTypicalLength),
      .target_length =
          std::min(std::max(workload.longest_target, workload.longest_output), kTypicalLength)};
  auto engine = std::make_unique<Engine>(place(workload, devices, {}), *config_.gpu_allow_growth);
  for (size_t m = 0; m < saved_.size(); ++m)
    engine->load(m, [&](const auto&... slice) { saved_[m].weights().read(slice...); });
  engine_ = std::move(engine);
}

std::vector<std::vector<Hypothesis>> LoadedModel::search(std::span<const Ids> sources, int longest,
                                                         const SearchOptions& options,
                                                         std::span<const int64_t> numbers,
                                                         std::span<const Ids> prefixes) {
  const int longest_prefix =
      prefixes.empty()
          ? 0
          : static_cast<int>(std::ranges::max_element(prefixes, {}, &Ids::size)->size());
  make_room({.longest_source = longest,
             .beam_size = options.beam_size,
             .longest_output = options.longest_output(longest) + longest_prefix + 1},
            options);
  const Interruptible interruptible;
  return nmt::search(*engine_, sources, options, numbers, prefixes);
}

std::vector<double> LoadedModel::score(const Batch& pairs, const SearchOptions& options) {
  Workload needed;
  for (const auto& [source, target] : pairs)
    needed.make_room(std::ssize(source), std::ssize(target));
  make_room(needed, options);
  const Interruptible interruptible;
  std::vector<double> scores(pairs.size());
  for (const auto& group : group_by_length(pairs, {.size = options.batch_size_on(device())})) {
    Batch batch;
    for (const size_t index : group) batch.push_back(pairs[index]);
    const std::vector<double> found = engine_->score(batch);
    for (size_t i = 0; i < group.size(); ++i) scores[group[i]] = found[i];
  }
  return scores;
}

}  // namespace nmt
