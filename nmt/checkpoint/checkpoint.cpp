#include "nmt/checkpoint/checkpoint.h"

#include "nmt/config/option_table.h"
#include "nmt/model/optimizer.h"
#include "src/base/checksum.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfigFile = "config.json";
constexpr const char* kStateFile = "state.json";
constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kOptimizerFile = "optimizer.safetensors";
constexpr const char* kTokenizerFiles[] = {"sentencepiece.model", "source.vocab", "target.vocab"};

std::vector<TensorInfo> trained_tensors(ModelConfig model, const RunState& state) {
  model.frozen = state.config.freeze.value_or(std::vector<std::string>());
  std::vector<TensorInfo> tensors = model_tensors(model);
  std::erase_if(tensors, std::mem_fn(&TensorInfo::frozen));
  return tensors;
}

// Every slot of each of those in turn.
std::vector<StoredTensor> optimizer_tensors(const ModelConfig& model, const RunState& state) {
  std::vector<StoredTensor> tensors;
  for (const TensorInfo& tensor : trained_tensors(model, state)) {
    for (const char* slot : spec_of(*state.config.optimizer).slots)
      tensors.push_back({tensor.name + '.' + slot, tensor.shape});
  }
  return tensors;
}

WeightVisitor visit_weights(const ParameterVisitor& visit) {
  return [visit](const std::string& name, int64_t first, std::span<float> values) {
    visit(name, ParameterState::kWeights, first, values);
  };
}

SliceVisitor visit_slots(const ModelConfig& model, const RunState& state,
                         const ParameterVisitor& visit) {
  const size_t slots = spec_of(*state.config.optimizer).slots.size();
  return [=, tensors = trained_tensors(model, state)](size_t i, int64_t first,
                                                      std::span<float> values) {
    visit(tensors[i / slots].name, slot_state(i % slots), first, values);
  };
}

uint32_t file_checksum(const Path& file) { return checksum(MappedFile(file).bytes()); }

void check_file(const Path& file, uint32_t expected) {
  if (file_checksum(file) != expected) {
    throw InputError("{} is damaged or was edited: it fails its checksum", file.string());
  }
}

template <class Record>
Record read_record(const Path& path, Record (*parse)(std::string_view)) {
  const MappedFile file(path);
  try {
    return parse(file.bytes());
  } catch (const NewerFormat& error) {
    throw NewerFormat("cannot read {}: {}", path.string(), error.what());
  } catch (const InputError& error) {
    throw InputError("{} is damaged, or not nmt_train's: {}", path.string(), error.what());
  }
}

Tokenizer load_tokenizer(const Path& folder, const ConfigRecord& config) {
  for (const char* name : kTokenizerFiles) {
    if (fs::is_other(folder / name)) throw InputError("{} is not a file", (folder / name).string());
    if (config.checksums.contains(name)) check_file(folder / name, config.checksums.at(name));
  }
  const Splitting usual{fs::exists(folder / "source.vocab") ? TokenizerKind::kWhitespace
                                                            : TokenizerKind::kSentencePiece};
  Tokenizer tokenizer =
      Tokenizer::load(folder, config.tokenizer.value_or(TokenizerSettings{usual, usual}));
  if (tokenizer.size(Side::kSource) != config.model.source_vocab_size ||
      tokenizer.size(Side::kTarget) != config.model.target_vocab_size) {
    throw InputError(
        "the tokenizer in {} has {} source and {} target tokens, but {} says {} and {}",
        folder.string(), tokenizer.size(Side::kSource), tokenizer.size(Side::kTarget), kConfigFile,
        config.model.source_vocab_size, config.model.target_vocab_size);
  }
  return tokenizer;
}

}  // namespace

TrainConfig config_for(const ModelConfig& model, const TokenizerSettings& tokenizer) {
  TrainConfig config = config_for(model);
  const auto set = [&]<class T>(T Splitting::*field, Option<T>& both, Option<T>& source,
                                Option<T>& target) {
    if (tokenizer.source.*field == tokenizer.target.*field) {
      both = tokenizer.source.*field;
    } else {
      source = tokenizer.source.*field;
      target = tokenizer.target.*field;
    }
  };
  set(&Splitting::kind, config.tokenizer, config.source_tokenizer, config.target_tokenizer);
  set(&Splitting::normalization, config.normalization, config.source_normalization,
      config.target_normalization);
  config.bpe_marker = tokenizer.bpe_marker;
  return config;
}

SavedModel SavedModel::open(const Path& folder) {
  const ConfigRecord config = read_record(folder / kConfigFile, parse_config);
  return {folder,
          {config.model, load_tokenizer(folder, config), config.decoding, config.lengths,
           config.profile, config.int8}};
}

SavedModel::SavedModel(const Path& folder, ModelInfo info)
    : folder_(folder),
      info_(std::move(info)),
      weights_(folder / kWeightsFile, info_.config, info_.int8) {}

void SavedModel::read(const ParameterVisitor& take) const { weights_.read(visit_weights(take)); }

Checkpoint::Checkpoint(const Path& folder)
    : model_(SavedModel::open(folder)),
      state_(read_state(folder)),
      optimizer_(folder / kOptimizerFile, optimizer_tensors(model_.info().config, state_)) {
  check_file(folder / kConfigFile, state_.config_checksum);
}

void Checkpoint::read(const ParameterVisitor& take) const {
  model_.read(take);
  optimizer_.read(visit_slots(model_.info().config, state_, take));
}

bool holds_model(const Path& folder) { return fs::exists(folder / kWeightsFile); }

std::vector<Path> checkpoint_files(const Path& folder) {
  std::vector<Path> files = {folder / kConfigFile, folder / kStateFile, folder / kWeightsFile,
                             folder / kOptimizerFile};
  for (const char* name : kTokenizerFiles) files.push_back(folder / name);
  return files;
}

RunState read_state(const Path& folder) { return read_record(folder / kStateFile, parse_state); }

void write_model(const Path& folder, const ModelInfo& model, const ParameterVisitor& fill) {
  write_weights_file(folder / kWeightsFile, model.config, model.int8, visit_weights(fill));
  ConfigRecord config{.model = model.config,
                      .tokenizer = model.tokenizer.settings(),
                      .decoding = model.decoding,
                      .lengths = model.lengths,
                      .profile = model.profile,
                      .int8 = model.int8};
  model.tokenizer.save(folder);
  for (const Tokenizer::File& file : model.tokenizer.files()) {
    config.checksums[file.name] = checksum(file.bytes);
  }
  write_file(folder / kConfigFile, config_text(config));
}

void write_checkpoint(const Path& folder, const ModelInfo& model, const RunState& state,
                      const ParameterVisitor& fill) {
  write_model(folder, model, fill);
  write_safetensors(folder / kOptimizerFile, optimizer_tensors(model.config, state),
                    visit_slots(model.config, state, fill));
  write_state(folder, state);
}

void write_state(const Path& folder, RunState state) {
  state.config_checksum = file_checksum(folder / kConfigFile);
  write_file(folder / kStateFile, state_text(state));
}

}  // namespace nmt
