// One checkpoint folder.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "nmt/checkpoint/records.h"
#include "nmt/checkpoint/weights_file.h"
#include "nmt/model/step_settings.h"

namespace nmt {

// Fills or takes elements `first` onward of one of model_tensors().
using ParameterVisitor = std::function<void(const std::string& name, ParameterState state,
                                            int64_t first, std::span<float> values)>;

// All of a model but its weights.
struct ModelInfo {
  ModelConfig config;
  Tokenizer tokenizer;
  DecodeConfig decoding;
  TrainingLengths lengths;
  std::optional<SourceProfile> profile;  // Earlier releases did not record it.
  bool int8 = false;                     // Its matrices are stored so.
};

// The options that ask for a model of this shape, with such a tokenizer.
TrainConfig config_for(const ModelConfig& model, const TokenizerSettings& tokenizer);

// The part of a checkpoint that decoding needs. Opening checks all of it, and throws InputError.
class SavedModel {
 public:
  static SavedModel open(const Path& folder);

  const Path& folder() const { return folder_; }
  const ModelInfo& info() const { return info_; }
  const WeightsFile& weights() const { return weights_; }
  void read(const ParameterVisitor& take) const;

 private:
  SavedModel(const Path& folder, ModelInfo info);

  Path folder_;
  ModelInfo info_;
  WeightsFile weights_;
};

// A model with all that continues its run. Opening checks all of it, and throws InputError.
class Checkpoint {
 public:
  explicit Checkpoint(const Path& folder);

  const SavedModel& model() const { return model_; }
  const RunState& state() const { return state_; }
  void read(const ParameterVisitor& take) const;  // The weights and the optimiser's state.

 private:
  SavedModel model_;
  RunState state_;
  SafetensorsFile optimizer_;
};

bool holds_model(const Path& folder);
std::vector<Path> checkpoint_files(const Path& folder);  // All that one may have.
RunState read_state(const Path& folder);  // It checks only state.json, and throws InputError.

// Fills an empty folder with what SavedModel reads.
void write_model(const Path& folder, const ModelInfo& model, const ParameterVisitor& fill);
// The same with what continues a run. The optimiser is the one that the state's options name.
void write_checkpoint(const Path& folder, const ModelInfo& model, const RunState& state,
                      const ParameterVisitor& fill);
// Replaces the state of a checkpoint whose parameters still hold, atomically.
void write_state(const Path& folder, RunState state);

}  // namespace nmt
