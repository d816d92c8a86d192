#include "tests/src/ops/cases/trial.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <utility>

#include "src/backends/selection.h"

namespace nmt {
namespace {

// Relative to a value plus the typical value of its tensor, since sums cancel. Rounding is 6e-8 an
// operation in fp32, and the longest sums have thousands of terms. tf32 and fp16 round to 5e-4, as
// does a GPU's quick tanh, and bf16 to 4e-3.
double tolerance(Precision precision, int roundings) {
  return std::array{1e-5, 5e-3, 5e-3 * roundings, 1.5e-3 * roundings}.at(
      static_cast<size_t>(precision));
}

constexpr int32_t kNoId = -123456789;  // what NaN is to floats
constexpr int64_t kMargin = 64;        // elements before and after each operand

int32_t encode(double value, DataType type) {
  if (type == DataType::kInt32) return std::isnan(value) ? kNoId : static_cast<int32_t>(value);
  int32_t bits = 0;
  with_type(type, [&]<class T>(T) {
    const T element(static_cast<float>(value));
    std::memcpy(&bits, &element, sizeof element);
  });
  return bits;
}

double decode(int32_t bits, DataType type) {
  if (type == DataType::kInt32) return bits == kNoId ? std::nan("") : bits;
  float value = 0;
  with_type(type, [&]<class T>(T element) {
    std::memcpy(&element, &bits, sizeof element);
    value = element;
  });
  return value;
}

double root_mean_square(const std::vector<double>& values) {
  double squares = 0;
  double count = 0;
  for (const double value : values) {
    if (!(std::abs(value) < kAnything)) continue;
    squares += value * value;
    ++count;
  }
  return count > 0 ? std::sqrt(squares / count) : 0;
}

// Empty if they agree.
std::string first_difference(const std::byte* found, DataType type,
                             const std::vector<double>& expected, double relative) {
  const double typical = root_mean_square(expected);
  const double least_step = type == DataType::kFloat16 ? 0x1p-24 : 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double want = expected[i];
    int32_t bits = 0;
    std::memcpy(&bits, found + i * size_of(type), size_of(type));
    const double got = decode(bits, type);
    const double allowed =
        type == DataType::kInt32 ? 0 : relative * (std::abs(want) + typical) + least_step;
    const bool agrees = std::isfinite(want) ? want == kAnything || std::abs(got - want) <= allowed
                                            : got == want || (std::isnan(got) && std::isnan(want));
    if (!agrees) return fmt::format("element {} is {} but should be {}", i, got, want);
  }
  return "";
}

}  // namespace

Trial::Trial(const DeviceSpec& spec, Rows rows) : devices_(open_devices({spec})), rows_(rows) {}

double Trial::random() { return uniform(derive_key(1, draws_++), 0); }

Tensor Trial::filled(int64_t rows, int64_t cols,
                     const std::function<double(int64_t, int64_t)>& value, Type given) {
  const DataType type = given.value_or(storage_type());
  const bool strided = rows_ == Rows::kMisaligned;
  const int64_t stride = rows_ == Rows::kPaddedToVectors
                             ? round_up(cols + 1, 8)
                             : cols + (strided ? 1 + std::ssize(buffers_) % 3 : 0);
  const int64_t offset = kMargin + (strided ? 1 : 0);  // which also spoils the alignment
  Tensor view = buffers_.emplace_back(
      program_.temporary(*devices_[0], 1, offset + rows * stride + kMargin, type));
  std::vector<double>& values = shadow_[view.buffer];
  values.assign(view.cols, NAN);
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < cols; ++c) {
      values[offset + r * stride + c] = decode(encode(value(r, c), type), type);
    }
  }
  view.offset = offset;
  view.rows = rows;
  view.cols = cols;
  view.stride = stride;
  return view;
}

Tensor Trial::between(double low, double high, int64_t rows, int64_t cols, Type type) {
  return filled(
      rows, cols, [&](int64_t, int64_t) { return std::lerp(low, high, random()); }, type);
}

Tensor Trial::output(int64_t rows, int64_t cols, Type type) {
  const auto nothing = [](int64_t, int64_t) { return NAN; };
  return filled(rows, cols, nothing, type);
}

Tensor Trial::ids(int64_t count, const std::function<int64_t(int64_t)>& id) {
  const auto value = [&](int64_t, int64_t i) { return static_cast<double>(id(i)); };
  return filled(1, count, value, DataType::kInt32);
}

void Trial::check(Operation operation, int roundings) {
  const std::vector<Tensor> buffers = std::exchange(buffers_, {});
  Shadow shadow = std::exchange(shadow_, {});
  std::vector<std::string> initial(buffers.size());
  for (size_t b = 0; b < buffers.size(); ++b) {
    for (const double value : shadow[buffers[b].buffer]) {
      const int32_t bits = encode(value, buffers[b].type);
      initial[b].append(reinterpret_cast<const char*>(&bits), size_of(buffers[b].type));
    }
    program_.add(Upload{.out = buffers[b], .host = initial[b].data()});
  }
  program_.add(operation);
  std::map<const Buffer*, const std::byte*> results;
  for (const Tensor& buffer : buffers)
    results[buffer.buffer] = program_.download<std::byte>(buffer).data();
  const Schedule done = executor_.run(std::exchange(program_, {}));
  run_reference(operation, shadow);

  std::string shapes;
  std::string differences;
  for_each_tensor(operation, [&](const Tensor& tensor, bool) {
    shapes += fmt::format(" [{}, {}]", tensor.rows, tensor.cols);
    const std::string difference =
        first_difference(results[tensor.buffer], tensor.type, shadow[tensor.buffer],
                         tolerance(devices_[0]->spec().precision, roundings));
    if (difference.empty()) return;
    differences += fmt::format("\nin the last of{}, from offset {} with stride {}: {}", shapes,
                               tensor.offset, tensor.stride, difference);
  });
  EXPECT_TRUE(differences.empty()) << "with written, then read tensors" << shapes << differences;
}

}  // namespace nmt
