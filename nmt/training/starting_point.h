// Where a run starts: from nothing, from its own checkpoint, or from another model.
#pragma once

#include <optional>

#include "nmt/checkpoint/checkpoint.h"
#include "nmt/data/training_data.h"

namespace nmt {

class StartingPoint {
 public:
  // Throws InputError if the options ask for what the checkpoint or the model cannot become.
  explicit StartingPoint(const TrainConfig& given);

  // With those left out taken from the checkpoint or the model.
  const TrainConfig& config() const { return config_; }
  const Checkpoint* checkpoint() const { return checkpoint_ ? &*checkpoint_ : nullptr; }
  const SavedModel* model() const;  // The checkpoint's, that of --init-from, or null.

  // Fills in the defaults that follow from the data.
  void adapt_to(const TrainingData& data);

  // The state before the first step. Throws InputError if the corpus is not the checkpoint's, and
  // logs every other change.
  RunState state(const TrainingData& data) const;

  // Throws InputError if the options look like those of another experiment than the checkpoint's.
  // `finished`: they leave no step to take.
  void check_same_experiment(bool finished) const;

 private:
  // Picks one for references without spaces, or warns if one that was given does not suit them.
  void choose_bleu_tokenizer(std::span<const std::string> references);

  TrainConfig given_;
  TrainConfig config_;
  std::optional<Checkpoint> checkpoint_;
  std::optional<SavedModel> initial_;
};

}  // namespace nmt
