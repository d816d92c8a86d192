// Parameters, and products with them.
#pragma once

#include "src/program/program.h"

namespace nmt {

struct Parameter {
  Tensor value;     // of the device's storage type
  Tensor gradient;  // fp32; a step's first term overwrites it. Absent if it is not trained.

  explicit operator bool() const { return static_cast<bool>(value); }
  Device& device() const { return value.device(); }
  Parameter slice_cols(int64_t first, int64_t count) const {
    return {value.slice_cols(first, count),
            gradient ? gradient.slice_cols(first, count) : Tensor{}};
  }
};

// Names the operations that follow, in traces and profiles.
inline void begin_forward(Program& program, const char* layer) {
  program.traits = {.label = layer, .micro_batch = program.traits.micro_batch};
}

inline void begin_backward(Program& program, const char* layer) {
  program.traits = {.label = layer, .backward = true, .micro_batch = program.traits.micro_batch};
}

// Records an operation that only the optimiser waits for.
void add_deferrable(Program& program, Operation operation);

// in . weight^T, into `out` or else a new tensor.
Tensor project(Program& program, const Parameter& weight, const Tensor& in, Tensor out = {});

// The gradient of that product's input, as a term of the sum `d_in` or else in a new tensor.
Tensor project_backward(Program& program, const Parameter& weight, const Tensor& d_out,
                        const Tensor& d_in = {});

// These do nothing for a parameter without a gradient.
void add_weight_gradient(Program& program, const Parameter& weight, const Tensor& in,
                         const Tensor& d_out);
void add_bias_gradient(Program& program, const Parameter& bias, const Tensor& d_out);

// Makes a gradient that may lie anywhere a term of `sum`.
void add_term(Program& program, const Tensor& sum, const Tensor& term);

// Adds up gradients that may lie anywhere. It may overwrite the first; the others may be absent.
Tensor sum_on(Program& program, Device& device, const std::vector<Tensor>& terms);

}  // namespace nmt
