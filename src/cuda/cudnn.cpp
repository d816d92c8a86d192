// One unidirectional layer for each call, with one bias and no dropout. Every sequence is given as
// full length, which is cuDNN's plainest case and makes its memory depend on the shape alone.
#include "src/cuda/cudnn.h"

#include <cudnn.h>

#include <array>
#include <map>
#include <vector>

#include "src/base/context.h"
#include "src/base/errors.h"
#include "src/cuda/cuda.h"
#include "src/cuda/library.h"
#include "src/cuda/runtime.h"

namespace nmt::cuda {
namespace {

constexpr Library kCudnn{"cuDNN", "libcudnn.so", CUDNN_MAJOR};
constexpr double kAnswerSeconds = 600;

struct Cudnn {
  NMT_LIBRARY_FUNCTION(kCudnn, create, cudnnCreate);
  NMT_LIBRARY_FUNCTION(kCudnn, destroy, cudnnDestroy);
  NMT_LIBRARY_FUNCTION(kCudnn, describe, cudnnGetErrorString);
  NMT_LIBRARY_FUNCTION(kCudnn, set_stream, cudnnSetStream);
  NMT_LIBRARY_FUNCTION(kCudnn, create_dropout, cudnnCreateDropoutDescriptor);
  NMT_LIBRARY_FUNCTION(kCudnn, destroy_dropout, cudnnDestroyDropoutDescriptor);
  NMT_LIBRARY_FUNCTION(kCudnn, set_dropout, cudnnSetDropoutDescriptor);
  NMT_LIBRARY_FUNCTION(kCudnn, create_rnn, cudnnCreateRNNDescriptor);
  NMT_LIBRARY_FUNCTION(kCudnn, destroy_rnn, cudnnDestroyRNNDescriptor);
  NMT_LIBRARY_FUNCTION(kCudnn, set_rnn, cudnnSetRNNDescriptor_v8);
  NMT_LIBRARY_FUNCTION(kCudnn, create_data, cudnnCreateRNNDataDescriptor);
  NMT_LIBRARY_FUNCTION(kCudnn, destroy_data, cudnnDestroyRNNDataDescriptor);
  NMT_LIBRARY_FUNCTION(kCudnn, set_data, cudnnSetRNNDataDescriptor);
  NMT_LIBRARY_FUNCTION(kCudnn, create_tensor, cudnnCreateTensorDescriptor);
  NMT_LIBRARY_FUNCTION(kCudnn, destroy_tensor, cudnnDestroyTensorDescriptor);
  NMT_LIBRARY_FUNCTION(kCudnn, set_tensor, cudnnSetTensorNdDescriptor);
  NMT_LIBRARY_FUNCTION(kCudnn, weight_space_size, cudnnGetRNNWeightSpaceSize);
  NMT_LIBRARY_FUNCTION(kCudnn, weight_params, cudnnGetRNNWeightParams);
  NMT_LIBRARY_FUNCTION(kCudnn, temp_space_sizes, cudnnGetRNNTempSpaceSizes);
  NMT_LIBRARY_FUNCTION(kCudnn, forward, cudnnRNNForward);
  NMT_LIBRARY_FUNCTION(kCudnn, backward_data, cudnnRNNBackwardData_v8);
  NMT_LIBRARY_FUNCTION(kCudnn, backward_weights, cudnnRNNBackwardWeights_v8);
  NMT_LIBRARY_FUNCTION(kCudnn, cuda_version, cudnnGetCudartVersion);

  // Its builds for each CUDA have the same name, and one that cannot find its own cuBLAS aborts.
  Cudnn() {
    if (cuda_version() / 1000 == CUDART_VERSION / 1000) return;
    throw Error("this cuDNN is for CUDA {}; install the one for CUDA {}", cuda_version() / 1000,
                CUDART_VERSION / 1000);
  }

  void check(cudnnStatus_t status, const char* action) const {
    if (status == CUDNN_STATUS_SUCCESS) return;
    throw Error("cuDNN could not {}: {}; --lstm-kernel fused does without it", action,
                describe(status));
  }

  template <class T>
  using Owned = std::unique_ptr<T, cudnnStatus_t (*)(T*)>;

  template <class T>
  Owned<T> make(cudnnStatus_t (*creator)(T**), cudnnStatus_t (*destroyer)(T*)) const {
    T* made = nullptr;
    check(creator(&made), "start");
    return {made, destroyer};
  }
};

struct Descriptors {
  explicit Descriptors(const Cudnn& cudnn)
      : dropout(cudnn.make(cudnn.create_dropout, cudnn.destroy_dropout)),
        rnn(cudnn.make(cudnn.create_rnn, cudnn.destroy_rnn)),
        input(cudnn.make(cudnn.create_data, cudnn.destroy_data)),
        output(cudnn.make(cudnn.create_data, cudnn.destroy_data)),
        state(cudnn.make(cudnn.create_tensor, cudnn.destroy_tensor)) {}

  void set(const Cudnn& cudnn, const LstmShape& shape, Precision precision) const {
    const auto steps = static_cast<int>(shape.steps), batch = static_cast<int>(shape.batch),
               inputs = static_cast<int>(shape.inputs), units = static_cast<int>(shape.units);
    // By precision. For fp32 data, the default math allows tf32.
    constexpr std::array kTypes{CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_DATA_BFLOAT16,
                                CUDNN_DATA_HALF};
    constexpr std::array kMath{CUDNN_FMA_MATH, CUDNN_DEFAULT_MATH, CUDNN_TENSOR_OP_MATH,
                               CUDNN_TENSOR_OP_MATH};
    const cudnnDataType_t type = kTypes.at(static_cast<size_t>(precision));
    constexpr const char* kAction = "describe an LSTM";
    cudnn.check(
        cudnn.set_rnn(rnn.get(), CUDNN_RNN_ALGO_STANDARD, CUDNN_LSTM, CUDNN_RNN_SINGLE_INP_BIAS,
                      CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, type, CUDNN_DATA_FLOAT,
                      kMath.at(static_cast<size_t>(precision)), inputs, units,
                      /*projSize=*/units,
                      /*numLayers=*/1, dropout.get(), CUDNN_RNN_PADDED_IO_DISABLED),
        kAction);
    const std::vector<int> lengths(batch, steps);
    for (const auto& [data, width] :
         {std::pair(input.get(), inputs), std::pair(output.get(), units)}) {
      cudnn.check(cudnn.set_data(data, type, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, steps, batch,
                                 width, lengths.data(), /*paddingFill=*/nullptr),
                  kAction);
    }
    const std::array sizes{1, batch, units};
    const std::array strides{batch * units, units, 1};
    cudnn.check(cudnn.set_tensor(state.get(), type, 3, sizes.data(), strides.data()), kAction);
  }

  Cudnn::Owned<cudnnDropoutStruct> dropout;
  Cudnn::Owned<cudnnRNNStruct> rnn;
  Cudnn::Owned<cudnnRNNDataStruct> input, output;
  Cudnn::Owned<cudnnTensorStruct> state;
};

// A handle serves one thread at a time.
class Session {
 public:
  explicit Session(const DeviceSpec& spec) : ordinal(spec.ordinal), precision(spec.precision) {
    use_gpu(ordinal);
    cudnn.check(cudnn.create(&handle), "start");
    owner_.reset(handle);
    cudnn.check(cudnn.set_dropout(descriptors.dropout.get(), handle, /*dropout=*/0,
                                  /*states=*/nullptr, 0, /*seed=*/0),
                "start");
  }
  ~Session() { cudaSetDevice(ordinal); }  // for the members
  Session(const Session&) = delete;

  Cudnn cudnn;
  Descriptors descriptors{cudnn};
  int ordinal;
  Precision precision;
  cudnnHandle_t handle = nullptr;

 private:
  Cudnn::Owned<cudnnContext> owner_{nullptr, cudnn.destroy};
};

class Runner final : public LstmRunner, private Session {
 public:
  Runner(const DeviceSpec& spec, cudaStream_t stream) : Session(spec) {
    cudnn.check(cudnn.set_stream(handle, stream), "start");
  }

  // Null states read as zero and are not written. Lengths come from the descriptors.
  void run(const LibraryLstm& op) override {
    descriptors.set(cudnn, op.shape, precision);
    auto* const rnn = descriptors.rnn.get();
    auto* const x = descriptors.input.get();
    auto* const y = descriptors.output.get();
    auto* const state = descriptors.state.get();
    const auto with_memory = [&](auto function, auto... leading) {
      cudnn.check(
          function(handle, rnn, leading..., op.weights.bytes(), op.weights.data(),
                   op.scratch.bytes(), op.scratch.data(), op.reserve.bytes(), op.reserve.data()),
          "run an LSTM");
    };
    switch (op.pass) {
      case LibraryLstm::Pass::kForward:
        return with_memory(cudnn.forward, CUDNN_FWD_MODE_TRAINING, nullptr, x, op.input.data(), y,
                           op.hidden.data(), state, nullptr, nullptr, state, nullptr, nullptr);
      case LibraryLstm::Pass::kBackwardData:
        return with_memory(cudnn.backward_data, nullptr, y, op.hidden.data(), op.d_hidden.data(), x,
                           op.input.data(), state, nullptr, nullptr, nullptr, state, nullptr,
                           nullptr, nullptr);
      case LibraryLstm::Pass::kBackwardWeights:
        return with_memory(cudnn.backward_weights, CUDNN_WGRAD_MODE_ADD, nullptr, x,
                           op.input.data(), state, nullptr, y, op.hidden.data());
    }
  }
};

class Sizes final : public LstmLibrary, private Session {
 public:
  explicit Sizes(const DeviceSpec& spec)
      : Session(spec), origin_(allocate_on_gpu(spec.ordinal, 1)) {}

  LstmSizes sizes(const LstmShape& shape) const override {
    const std::lock_guard lock(mutex_);
    const std::array key{shape.steps, shape.batch, shape.inputs, shape.units};
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    return known_[key] = ask(shape);
  }

 private:
  LstmSizes ask(const LstmShape& shape) const {
    // This runs beside a step, and before the executor starts to watch it.
    const Watch watch(kAnswerSeconds, fmt::format("cuda:{} does not answer", ordinal));
    use_gpu(ordinal);
    descriptors.set(cudnn, shape, precision);
    size_t weights = 0, scratch = 0, reserve = 0;
    cudnn.check(cudnn.weight_space_size(handle, descriptors.rnn.get(), &weights), "size an LSTM");
    cudnn.check(cudnn.temp_space_sizes(handle, descriptors.rnn.get(), CUDNN_FWD_MODE_TRAINING,
                                       descriptors.input.get(), &scratch, &reserve),
                "size an LSTM");
    const DataType type = storage_type(precision);

    // Where gate i, f, g or o of the input (0 to 3) or of the state (4 to 7) lies, in elements.
    const auto matrix = cudnn.make(cudnn.create_tensor, cudnn.destroy_tensor);
    const auto vector = cudnn.make(cudnn.create_tensor, cudnn.destroy_tensor);
    const auto offset = [&](int gate, bool of_bias) {
      std::array<void*, 2> addresses{};
      cudnn.check(
          cudnn.weight_params(handle, descriptors.rnn.get(), 0, weights, origin_.get(), gate,
                              matrix.get(), &addresses[0], vector.get(), &addresses[1]),
          "locate an LSTM's weights");
      return (reinterpret_cast<intptr_t>(addresses[of_bias]) -
              reinterpret_cast<intptr_t>(origin_.get())) /
             size_of(type);
    };
    const auto start_of = [&](int first_gate, bool of_bias, int64_t elements) {
      const int64_t start = offset(first_gate, of_bias);
      for (int gate = 1; gate < 4; ++gate) {
        if (offset(first_gate + gate, of_bias) == start + gate * elements) continue;
        throw Error("cuDNN does not keep an LSTM's gates side by side; use --lstm-kernel fused");
      }
      return start;
    };
    return {.weights = static_cast<int64_t>(weights) / size_of(type),
            .weight_ih = start_of(0, false, shape.units * shape.inputs),
            .weight_hh = start_of(4, false, shape.units * shape.units),
            .bias = start_of(0, true, shape.units),
            .reserve_bytes = static_cast<int64_t>(reserve),
            .scratch_bytes = static_cast<int64_t>(scratch)};
  }

  DeviceMemory origin_;  // an address to count from; nothing is read there
  mutable std::mutex mutex_;
  mutable std::map<std::array<int64_t, 4>, LstmSizes> known_;
};

}  // namespace

std::shared_ptr<const LstmLibrary> open_cudnn(const DeviceSpec& spec) {
  return std::make_shared<Sizes>(spec);
}

std::unique_ptr<LstmRunner> start_cudnn(const DeviceSpec& spec, cudaStream_t stream) {
  return std::make_unique<Runner>(spec, stream);
}

void check_cudnn_descriptors(const LstmShape& shape, Precision precision) {
  const Cudnn cudnn;
  Descriptors(cudnn).set(cudnn, shape, precision);
}

}  // namespace nmt::cuda
