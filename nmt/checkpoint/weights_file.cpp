#include "nmt/checkpoint/weights_file.h"

#include "src/cpu/products/int8.h"

namespace nmt {
namespace {

using Roundings = std::map<std::string, WeightsFile::Rounding>;

constexpr std::string_view kMagnitudes = ".max";  // [rows, runs], after a matrix's name

// The output layer multiplies the decoder's output and the context apart.
Roundings roundings_of(const ModelConfig& model, bool int8) {
  Roundings roundings;
  for (const LayerInfo& layer : model_layers(model)) {
    for (const TensorInfo& tensor : layer.tensors) {
      if (!int8 || tensor.use == TensorUse::kElements) continue;
      roundings[tensor.name] = {
          tensor.use == TensorUse::kLookup ? cpu::kLargestInt8Input : cpu::kLargestInt8Weight,
          tensor.shape[1], layer.kind == LayerKind::kOutput ? model.hidden_size : tensor.shape[1]};
    }
  }
  return roundings;
}

// Those in fp32 come first, and so are aligned.
std::vector<StoredTensor> stored_tensors(const ModelConfig& model, const Roundings& roundings) {
  std::vector<StoredTensor> tensors;
  for (const TensorInfo& tensor : model_tensors(model)) {
    const auto rounding = roundings.find(tensor.name);
    tensors.push_back({tensor.name, tensor.shape, rounding != roundings.end()});
    if (rounding == roundings.end()) continue;
    tensors.push_back(
        {tensor.name + std::string(kMagnitudes), {tensor.shape[0], rounding->second.runs()}});
  }
  std::ranges::stable_sort(tensors, {}, &StoredTensor::int8);
  return tensors;
}

// Elements `first` onward of a matrix's bytes, or of its magnitudes.
void fill_rounded(const std::string& name, const WeightsFile::Rounding& rounding, bool magnitudes,
                  int64_t first, std::span<float> values, const WeightVisitor& fill) {
  const auto [largest, cols, split] = rounding;
  const int64_t width = magnitudes ? rounding.runs() : cols;
  const Range wanted{first, first + std::ssize(values)};
  std::vector<float> exact(cols);
  std::vector<int8_t> bytes(cols);
  for (int64_t row = first / width; row * width < wanted.end; ++row) {
    fill(name, row * cols, exact);
    const std::array maxima{
        cpu::round_to_int8(std::span(exact).first(split), largest, bytes.data()),
        cpu::round_to_int8(std::span(exact).subspan(split), largest, bytes.data() + split)};
    const Range held = wanted.intersect({row * width, (row + 1) * width});
    for (int64_t i = held.begin; i < held.end; ++i)
      values[i - first] =
          magnitudes ? maxima[i - row * width] : static_cast<float>(bytes[i - row * width]);
  }
}

}  // namespace

void write_weights_file(const Path& path, const ModelConfig& model, bool int8,
                        const WeightVisitor& fill) {
  const Roundings roundings = roundings_of(model, int8);
  const std::vector<StoredTensor> tensors = stored_tensors(model, roundings);
  write_safetensors(path, tensors, [&](size_t index, int64_t first, std::span<float> values) {
    std::string name = tensors[index].name;
    const bool magnitudes = name.ends_with(kMagnitudes);
    if (magnitudes) name.resize(name.size() - kMagnitudes.size());
    if (!roundings.contains(name)) return fill(name, first, values);
    fill_rounded(name, roundings.at(name), magnitudes, first, values, fill);
  });
}

WeightsFile::WeightsFile(const Path& path, const ModelConfig& model, bool int8)
    : roundings_(roundings_of(model, int8)),
      tensors_(stored_tensors(model, roundings_)),
      file_(path, tensors_) {}

void WeightsFile::read(const WeightVisitor& take) const {
  file_.read([&](size_t index, int64_t first, std::span<float> values) {
    const std::string& name = tensors_[index].name;
    if (name.ends_with(kMagnitudes)) return;
    widen(name, first, values);
    take(name, first, values);
  });
}

void WeightsFile::read(const std::string& name, int64_t first, std::span<float> values) const {
  file_.read(name, first, values);
  widen(name, first, values);
}

void WeightsFile::widen(const std::string& name, int64_t first, std::span<float> values) const {
  const auto rounding = roundings_.find(name);
  if (rounding == roundings_.end()) return;
  const auto [largest, cols, split] = rounding->second;
  const int runs = rounding->second.runs();
  const Range rows{first / cols, divide_up(first + std::ssize(values), cols)};
  std::vector<float> magnitudes(rows.size() * runs);
  file_.read(name + std::string(kMagnitudes), rows.begin * runs, magnitudes);
  for (int64_t row = 0, col = first % cols; float& value : values) {
    value = cpu::widened(value, largest, magnitudes[row * runs + (col < split ? 0 : 1)]);
    if (++col < cols) continue;
    col = 0;
    ++row;
  }
}

}  // namespace nmt
