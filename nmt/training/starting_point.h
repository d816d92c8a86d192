// Where a run starts: from nothing, from its own checkpoint, or from another model.
#pragma once

#include <optional>

#include "nmt/checkpoint/checkpoint.h"
#include "nmt/data/description.h"
#include "nmt/data/training_data.h"

namespace nmt {

class StartingPoint {
 public:
  // Throws InputError if the options ask for what the checkpoint or the model cannot become.
  explicit StartingPoint(const TrainConfig& options);

  // With those left out taken from the checkpoint or the model.
  const TrainConfig& config() const { return config_; }
  const Checkpoint* checkpoint() const { return checkpoint_ ? &*checkpoint_ : nullptr; }
  const SavedModel* model() const;  // The checkpoint's, that of --init-from, or null.

  // Reads the corpus, and fills in the defaults that follow from it. A dry run writes nothing.
  TrainingData load_data(bool dry_run);
  // After that: those defaults as a config, and what the model is to record of its sources.
  const std::string& defaults() const { return defaults_; }
  const std::optional<SourceProfile>& profile() const { return profile_; }

  // The state before the first step. Throws InputError if the corpus is not the checkpoint's, and
  // logs every other change.
  RunState state(const TrainingData& data) const;

  // Throws InputError if the options look like those of another experiment than the checkpoint's.
  // `finished`: they leave no step to take.
  void check_same_experiment(bool finished) const;

 private:
  DataOptions data_options_for(bool dry_run) const;
  CorpusDescription inspect(DataFiles& files);
  // Picks one for references without spaces, or warns if one that was given does not suit them.
  void choose_bleu_tokenizer(std::span<const std::string> references);

  TrainConfig given_;
  TrainConfig config_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<SavedModel> initial_;
  std::string defaults_;
  std::optional<SourceProfile> profile_;
};

}  // namespace nmt
