// A model's weights in a safetensors file: in fp32, or with the matrices as --precision int8 rounds
// them. Callers see fp32 values either way.
#pragma once

#include <map>

#include "nmt/checkpoint/safetensors.h"
#include "nmt/model/config.h"

namespace nmt {

// Fills or takes elements `first` onward of one of model_tensors().
using WeightVisitor = std::function<void(const std::string& name, int64_t first, std::span<float>)>;

// For int8, `fill` is asked for whole rows, and for each more than once.
void write_weights_file(const Path& path, const ModelConfig& model, bool int8,
                        const WeightVisitor& fill);

class WeightsFile {
 public:
  // Checks it as SafetensorsFile does.
  WeightsFile(const Path& path, const ModelConfig& model, bool int8);

  void read(const WeightVisitor& take) const;  // all, a slice at a time
  void read(const std::string& name, int64_t first, std::span<float> values) const;
  uint32_t data_checksum() const { return file_.data_checksum(); }

  // How a matrix is rounded: each row in one or two runs of columns, by each run's magnitude.
  struct Rounding {
    int largest = 0;              // of its bytes
    int64_t cols = 0, split = 0;  // The second run, if there is one, starts at `split`.

    int runs() const { return split < cols ? 2 : 1; }
  };

 private:
  void widen(const std::string& name, int64_t first, std::span<float> values) const;

  std::map<std::string, Rounding> roundings_;
  std::vector<StoredTensor> tensors_;
  SafetensorsFile file_;
};

}  // namespace nmt
