// The part of cuDNN that the back end calls.
#include <cudnn.h>

#include <algorithm>
#include <cstring>

#include "tests/stand_in/library.h"
#include "tests/stand_in/lstm.h"

using namespace nmt::stand_in;
using nmt::DataType;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct cudnnContext {
  int gpu = 0;
  cudaStream_t stream = nullptr;
};

struct cudnnDropoutStruct {
  bool set = false;
};

struct cudnnRNNStruct {
  DataType type = DataType::kFloat32;
  int inputs = 0, units = 0;
};

struct cudnnRNNDataStruct {
  DataType type = DataType::kFloat32;
  int steps = 0, batch = 0, width = 0;
  bool operator==(const cudnnRNNDataStruct&) const = default;
};

struct cudnnTensorStruct {
  cudnnRNNDataStruct shape;  // with one layer in place of the steps
};

namespace {

template <class Body>
cudnnStatus_t call(const char* function, const Body& body) {
  Machine& m = machine();
  return static_cast<cudnnStatus_t>(
      m.call(function, CUDNN_STATUS_NOT_SUPPORTED, [&] { return body(m), CUDNN_STATUS_SUCCESS; }));
}

DataType type_of(cudnnDataType_t type) {
  if (type == CUDNN_DATA_BFLOAT16) return DataType::kBfloat16;
  if (type == CUDNN_DATA_HALF) return DataType::kFloat16;
  require(type == CUDNN_DATA_FLOAT, "the stand-in has only fp32, bf16 and fp16");
  return DataType::kFloat32;
}

Lstm lstm_of(Machine& m, cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
             cudnnRNNDataDescriptor_t x = nullptr) {
  m.expect_current(m.get(handle).gpu, "the handle");
  require(m.get(rnn).units > 0, "the RNN's descriptor was never set");
  require(!x || (m.get(x).width == rnn->inputs && x->type == rnn->type), "x does not suit the RNN");
  return {x ? x->steps : 0, x ? x->batch : 0, rnn->inputs, rnn->units,
          m.options.swap_cudnn_gates && rnn->units >= 32};
}

// It holds a copy of the weights. It does not grow evenly with the shape, and nothing promises that
// it does.
int64_t scratch_bytes(const Lstm& lstm, DataType type) {
  return lstm.weights() * size_of(type) + 512 * (1 + lstm.rows() % 3);
}

// What the three passes have in common.
struct Pass {
  cudnnHandle_t handle;
  cudnnRNNDescriptor_t rnn;
  cudnnRNNDataDescriptor_t x_shape, y_shape;
  cudnnTensorDescriptor_t state_shape;
  const void *x, *y, *d_y, *weights;
  size_t weight_bytes, scratch_size;
  void* scratch;
  size_t reserve_bytes;
  void* reserve;

  // compute(lstm, weights, x, y or its gradient, reserve)
  void enqueue(Machine& m, const auto& compute) const {
    const Lstm lstm = lstm_of(m, handle, rnn, x_shape);
    const DataType type = rnn->type;
    const int64_t element = size_of(type);
    const int gpu = handle->gpu;
    m.expect_current(m.get(handle->stream).queue->gpu, "the stream");
    m.expect_no_collective_under_way();
    require(m.get(y_shape) == cudnnRNNDataStruct{type, x_shape->steps, x_shape->batch, rnn->units},
            "y does not suit x");
    require(m.get(state_shape).shape == cudnnRNNDataStruct{type, 1, x_shape->batch, rnn->units},
            "h does not suit x");
    const auto span = [&](const void* start, size_t given, int64_t needed) {
      require(static_cast<int64_t>(given) >= needed, "a space of {} bytes where {} are needed",
              given, needed);
      require(reinterpret_cast<uintptr_t>(start) % 16 == 0, "a space is not aligned");
      return Span{gpu, start, static_cast<int64_t>(given)};
    };
    m.enqueue(handle->stream, {.spans = {span(weights, weight_bytes, lstm.weights() * element),
                                         span(scratch, scratch_size, scratch_bytes(lstm, type)),
                                         span(reserve, reserve_bytes, lstm.reserve_floats() * 4),
                                         {gpu, x, lstm.rows() * lstm.inputs * element},
                                         {gpu, y, lstm.rows() * lstm.units * element},
                                         {gpu, d_y, d_y ? lstm.rows() * lstm.units * element : 0}},
                               .run = [=, *this] {
                                 std::memset(scratch, 0xff, scratch_size);
                                 (lstm.*compute)({weights, type}, {d_y ? d_y : x, type},
                                                 {d_y ? x : y, type}, static_cast<float*>(reserve));
                               }});
  }
};

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t) { return "the stand-in failed"; }

size_t cudnnGetCudartVersion() {
  return CUDART_VERSION - (machine().options.cudnn_for_older_cuda ? 1000 : 0);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return call(__func__, [&](Machine& m) {
    m.expect_no_collective_under_way();
    *handle = m.create("a cuDNN handle", cudnnContext{.gpu = m.current_gpu()});
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return call(__func__, [&](Machine& m) {
    m.expect_current(m.get(handle).gpu, "the handle");
    m.destroy(handle);
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return call(__func__, [&](Machine& m) { m.get(handle).stream = stream; });
}

#define NMT_DESCRIPTOR(Kind)                                                                   \
  cudnnStatus_t cudnnCreate##Kind##Descriptor(cudnn##Kind##Descriptor_t* made) {               \
    return call(__func__,                                                                      \
                [&](Machine& m) { *made = m.create("a descriptor", cudnn##Kind##Struct{}); }); \
  }                                                                                            \
  cudnnStatus_t cudnnDestroy##Kind##Descriptor(cudnn##Kind##Descriptor_t descriptor) {         \
    return call(__func__, [&](Machine& m) { m.destroy(&m.get(descriptor)); });                 \
  }

NMT_DESCRIPTOR(Dropout)
NMT_DESCRIPTOR(RNN)
NMT_DESCRIPTOR(RNNData)
NMT_DESCRIPTOR(Tensor)

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t dropout, cudnnHandle_t handle,
                                        float rate, void* states, size_t, unsigned long long) {
  return call(__func__, [&](Machine& m) {
    m.expect_current(m.get(handle).gpu, "the handle");
    require(rate == 0 && !states, "the stand-in drops nothing");
    m.get(dropout).set = true;
  });
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t rnn, cudnnRNNAlgo_t algorithm,
                                       cudnnRNNMode_t cell, cudnnRNNBiasMode_t bias,
                                       cudnnDirectionMode_t direction, cudnnRNNInputMode_t input,
                                       cudnnDataType_t type, cudnnDataType_t precision,
                                       cudnnMathType_t, int32_t inputs, int32_t units,
                                       int32_t projection, int32_t layers,
                                       cudnnDropoutDescriptor_t dropout, uint32_t flags) {
  return call(__func__, [&](Machine& m) {
    require(algorithm == CUDNN_RNN_ALGO_STANDARD && cell == CUDNN_LSTM &&
                bias == CUDNN_RNN_SINGLE_INP_BIAS && direction == CUDNN_UNIDIRECTIONAL &&
                input == CUDNN_LINEAR_INPUT && precision == CUDNN_DATA_FLOAT &&
                projection == units && layers == 1 && flags == CUDNN_RNN_PADDED_IO_DISABLED,
            "the stand-in has only the plainest LSTM");
    require(m.get(dropout).set, "the dropout's descriptor was never set");
    m.get(rnn) = {type_of(type), inputs, units};
  });
}

cudnnStatus_t cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t data, cudnnDataType_t type,
                                        cudnnRNNDataLayout_t layout, int steps, int batch,
                                        int width, const int lengths[], void*) {
  return call(__func__, [&](Machine& m) {
    require(layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED && batch > 0 && steps > 0 &&
                steps <= 65535 && std::count(lengths, lengths + batch, steps) == batch,
            "the stand-in has only packed sequences of one length");
    m.get(data) = {type_of(type), steps, batch, width};
  });
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int sizes[], const int strides[]) {
  return call(__func__, [&](Machine& m) {
    require(
        rank == 3 && strides[2] == 1 && strides[1] == sizes[2] && strides[0] == sizes[1] * sizes[2],
        "a state must be fully packed");
    m.get(tensor).shape = {type_of(type), sizes[0], sizes[1], sizes[2]};
  });
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                         size_t* bytes) {
  return call(__func__,
              [&](Machine& m) { *bytes = lstm_of(m, handle, rnn).weights() * size_of(rnn->type); });
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, int32_t layer,
                                      size_t, const void* space, int32_t gate,
                                      cudnnTensorDescriptor_t, void** matrix,
                                      cudnnTensorDescriptor_t, void** bias) {
  return call(__func__, [&](Machine& m) {
    const Lstm lstm = lstm_of(m, handle, rnn);
    require(space && layer == 0 && gate >= 0 && gate < 8, "there are no such weights");
    const auto at = [&](int64_t element) {
      return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(space) +
                                     element * size_of(rnn->type));
    };
    *matrix = at(gate < 4 ? lstm.input_weights() + gate * lstm.units * lstm.inputs
                          : (gate - 4) * lstm.units * lstm.units);
    *bias = gate < 4 ? at(lstm.biases() + gate * lstm.units) : nullptr;
  });
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                        cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t x,
                                        size_t* scratch, size_t* reserve) {
  return call(__func__, [&](Machine& m) {
    const Lstm lstm = lstm_of(m, handle, rnn, x);
    *scratch = scratch_bytes(lstm, rnn->type);
    *reserve = mode == CUDNN_FWD_MODE_TRAINING ? lstm.reserve_floats() * 4 : 0;
  });
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                              cudnnForwardMode_t mode, const int32_t*,
                              cudnnRNNDataDescriptor_t x_shape, const void* x,
                              cudnnRNNDataDescriptor_t y_shape, void* y,
                              cudnnTensorDescriptor_t h_shape, const void* hx, void* hy,
                              cudnnTensorDescriptor_t c_shape, const void* cx, void* cy,
                              size_t weight_bytes, const void* weights, size_t scratch_size,
                              void* scratch, size_t reserve_bytes, void* reserve) {
  return call(__func__, [&](Machine& m) {
    require(mode == CUDNN_FWD_MODE_TRAINING && !hx && !hy && !cx && !cy &&
                m.get(c_shape).shape == m.get(h_shape).shape,
            "the stand-in only trains, without states");
    Pass{handle,  rnn,          x_shape,      y_shape, h_shape,       x,      y, nullptr,
         weights, weight_bytes, scratch_size, scratch, reserve_bytes, reserve}
        .enqueue(m, &Lstm::forward);
  });
}

cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                      const int32_t*, cudnnRNNDataDescriptor_t y_shape,
                                      const void* y, const void* d_y,
                                      cudnnRNNDataDescriptor_t x_shape, void* d_x,
                                      cudnnTensorDescriptor_t h_shape, const void* hx,
                                      const void* d_hy, void* d_hx, cudnnTensorDescriptor_t c_shape,
                                      const void* cx, const void* d_cy, void* d_cx,
                                      size_t weight_bytes, const void* weights, size_t scratch_size,
                                      void* scratch, size_t reserve_bytes, void* reserve) {
  return call(__func__, [&](Machine& m) {
    require(d_y && !hx && !d_hy && !d_hx && !cx && !d_cy && !d_cx &&
                m.get(c_shape).shape == m.get(h_shape).shape,
            "the stand-in has no states");
    Pass{handle, rnn,     x_shape,      y_shape,      h_shape, d_x,           y,
         d_y,    weights, weight_bytes, scratch_size, scratch, reserve_bytes, reserve}
        .enqueue(m, &Lstm::backward_data);
  });
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                         cudnnWgradMode_t mode, const int32_t*,
                                         cudnnRNNDataDescriptor_t x_shape, const void* x,
                                         cudnnTensorDescriptor_t h_shape, const void* hx,
                                         cudnnRNNDataDescriptor_t y_shape, const void* y,
                                         size_t weight_bytes, void* d_weights, size_t scratch_size,
                                         void* scratch, size_t reserve_bytes, void* reserve) {
  return call(__func__, [&](Machine& m) {
    require(mode == CUDNN_WGRAD_MODE_ADD && !hx,
            "only adding works, and the stand-in has no states");
    Pass{handle,    rnn,          x_shape,      y_shape, h_shape,       x,      y, nullptr,
         d_weights, weight_bytes, scratch_size, scratch, reserve_bytes, reserve}
        .enqueue(m, &Lstm::backward_weights);
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

const bool kExported = export_functions({NMT_EXPORT(cudnnGetErrorString),
                                         NMT_EXPORT(cudnnCreate),
                                         NMT_EXPORT(cudnnDestroy),
                                         NMT_EXPORT(cudnnSetStream),
                                         NMT_EXPORT(cudnnCreateDropoutDescriptor),
                                         NMT_EXPORT(cudnnDestroyDropoutDescriptor),
                                         NMT_EXPORT(cudnnSetDropoutDescriptor),
                                         NMT_EXPORT(cudnnCreateRNNDescriptor),
                                         NMT_EXPORT(cudnnDestroyRNNDescriptor),
                                         NMT_EXPORT(cudnnCreateRNNDataDescriptor),
                                         NMT_EXPORT(cudnnDestroyRNNDataDescriptor),
                                         NMT_EXPORT(cudnnCreateTensorDescriptor),
                                         NMT_EXPORT(cudnnDestroyTensorDescriptor),
                                         NMT_EXPORT(cudnnSetRNNDescriptor_v8),
                                         NMT_EXPORT(cudnnSetRNNDataDescriptor),
                                         NMT_EXPORT(cudnnSetTensorNdDescriptor),
                                         NMT_EXPORT(cudnnGetRNNWeightSpaceSize),
                                         NMT_EXPORT(cudnnGetRNNWeightParams),
                                         NMT_EXPORT(cudnnGetRNNTempSpaceSizes),
                                         NMT_EXPORT(cudnnRNNForward),
                                         NMT_EXPORT(cudnnRNNBackwardData_v8),
                                         NMT_EXPORT(cudnnRNNBackwardWeights_v8),
                                         NMT_EXPORT(cudnnGetCudartVersion)});
