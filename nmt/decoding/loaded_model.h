// A trained model, or an ensemble, on its devices. Each call brings its options.
#pragma once

#include "nmt/checkpoint/checkpoint.h"
#include "nmt/decoding/search.h"
#include "nmt/engine/engine.h"

namespace nmt {

class LoadedModel {
 public:
  // Checks the models of --model or --ensemble. The first call places them, for what it needs. They
  // then never move, and their files are closed.
  explicit LoadedModel(const DecodeConfig& config);

  const ModelInfo& info() const { return info_; }  // the first model's
  const DeviceSpec& device() const { return engine_->placement().devices.front(); }

  // As nmt::search, for sources of at most `longest` ids.
  std::vector<std::vector<Hypothesis>> search(std::span<const Ids> sources, int longest,
                                              const SearchOptions& options,
                                              std::span<const int64_t> numbers,
                                              std::span<const Ids> prefixes);
  // As Engine::score, for any number of pairs. Of the options, only the batch size counts.
  std::vector<double> score(const Batch& pairs, const SearchOptions& options);

 private:
  void make_room(const Workload& needed, const SearchOptions& options);
  void load(Workload workload, const SearchOptions& options,
            const std::vector<DeviceSpec>& devices);

  DeviceConfig config_;
  std::vector<SavedModel> saved_;  // until they are loaded
  ModelInfo info_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace nmt
