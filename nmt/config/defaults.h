// The defaults that a new run takes from its corpus. They never depend on the hardware or on the
// language, and its checkpoints keep them as if they had been given.
#pragma once

#include <string>
#include <vector>

#include "nmt/config.h"
#include "nmt/data/description.h"
#include "nmt/data/training_data.h"

namespace nmt {

// Fills in the options that `config` was not given.
class DataDefaults {
 public:
  // `fine_tuning`: the shape and the tokenizer are another model's, whose weights are to be kept.
  DataDefaults(TrainConfig& config, const CorpusDescription& corpus, bool fine_tuning)
      : config_(config), corpus_(corpus), fine_tuning_(fine_tuning) {}

  void choose_reading();                           // before the corpus is tokenised
  void choose_training(const TrainingData& data);  // and after

  // As a config file, with the reason beside each option. Empty if all were given.
  [[nodiscard]] std::string text() const;

 private:
  template <class T>
  void choose(const char* name, Option<T>& option, std::type_identity_t<T> value,
              std::string reason);

  void choose_tokenizers();
  void choose_normalizations();
  void choose_shape();
  [[nodiscard]] int64_t usual_epochs(double pairs) const;
  [[nodiscard]] double expected_steps(double pairs, double epoch_steps) const;
  [[nodiscard]] const char* length_note() const;  // for reasons that cite expected_steps()
  void choose_regularization(double pairs, double passes, bool is_short);
  void choose_validation(size_t validation_pairs, double steps, double epoch_steps);

  TrainConfig& config_;
  CorpusDescription corpus_;
  bool fine_tuning_;
  std::vector<std::pair<std::string, std::string>> choices_;  // "name: value", and the reason
};

}  // namespace nmt
