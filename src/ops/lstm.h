// The LSTM recurrence over a run of time steps. B sentences, H units, gate order i, f, g, o.
//
// "Previous" and "next" follow the direction of the recurrence.
#pragma once

#include "src/device/lstm_library.h"
#include "src/ops/linear.h"
#include "src/ops/recurrence.h"

namespace nmt {

struct LstmCell {
  Tensor gates;          // [B, 4H] in: the sum of both products; out: the activations
  Tensor bias;           // [1, 4H]
  Tensor previous_cell;  // [B, H], absent at the first step
  Tensor hidden, cell;   // [B, H]
  Tensor lengths;        // [1, B] integers, optional
  int32_t time = 0;

  const Tensor& domain() const { return hidden; }
  NMT_HOST_DEVICE auto row(int64_t r) const {
    // Padding shuts every gate, which zeroes its state here and its gradients later.
    const float live = !lengths || time < lengths.id(r) ? 1 : 0;
    return [a = gates.row(r), b = bias.row(), before = previous_cell.row(r), h = hidden.row(r),
            c = cell.row(r), n = hidden.cols, live](int u) {
      const float input = live * math::sigmoid(a[u] + b[u]);
      const float forget = live * math::sigmoid(a[n + u] + b[n + u]);
      const float candidate = live * math::tanh(a[2 * n + u] + b[2 * n + u]);
      const float output = live * math::sigmoid(a[3 * n + u] + b[3 * n + u]);
      const float state = input * candidate + (before ? forget * before[u] : 0.0F);
      a[u] = input;
      a[n + u] = forget;
      a[2 * n + u] = candidate;
      a[3 * n + u] = output;
      c[u] = state;
      h[u] = output * math::tanh(state);
    };
  }
};

struct LstmCellBackward {
  Tensor gates;          // [B, 4H] in: the activations; out: the gradient before them
  Tensor cell;           // [B, H]
  Tensor previous_cell;  // [B, H], absent at the first step
  Tensor d_hidden;       // [B, H] from the layer above
  Tensor d_recurrent;    // [B, H] from the next step, absent at the last
  Tensor d_cell;         // [B, H] in: from the next step, if any; out: for the previous one

  const Tensor& domain() const { return cell; }
  NMT_HOST_DEVICE auto row(int64_t r) const {
    return
        [a = gates.row(r), c = cell.row(r), before = previous_cell.row(r), above = d_hidden.row(r),
         next = d_recurrent.row(r), carry = d_cell.row(r), n = cell.cols](int u) {
          const float input = a[u];
          const float forget = a[n + u];
          const float candidate = a[2 * n + u];
          const float output = a[3 * n + u];
          const float squashed = math::tanh(c[u]);
          const float d_h = above[u] + (next ? next[u] : 0.0F);
          const float d_c = d_h * output * (1 - squashed * squashed) + (next ? carry[u] : 0.0F);
          a[u] = d_c * candidate * input * (1 - input);
          a[n + u] = before ? d_c * before[u] * forget * (1 - forget) : 0.0F;
          a[2 * n + u] = d_c * input * (1 - candidate * candidate);
          a[3 * n + u] = d_h * squashed * output * (1 - output);
          carry[u] = d_c * forget;
        };
  }
};

struct LstmForward {
  RecurrentSteps steps;
  Tensor gates;                           // [steps * B, 4H] in: input . weight_ih^T
  Tensor weight_hh;                       // [4H, H]
  Tensor bias;                            // [1, 4H]
  Tensor lengths;                         // [1, B] integers, optional
  Tensor previous_hidden, previous_cell;  // [B, H], absent for a zero state
  Tensor hidden, cell;                    // [steps * B, H], zero at padding
  Tensor narrowed;  // [B, H] scratch, which the program adds where products are in bf16

  bool continues() const { return static_cast<bool>(previous_hidden); }
  int64_t passed_on() const { return hidden.cols; }
  auto reads() { return std::array{&weight_hh, &bias, &lengths, &previous_hidden, &previous_cell}; }
  auto writes() { return std::array{&gates, &hidden, &cell, &narrowed}; }

  template <class Run>
  void unroll(const Run& run) const {
    if (narrowed && previous_hidden) run(Narrow{narrowed, previous_hidden});
    for (int64_t step = 0; step < steps.count; ++step) {
      if (const Tensor state = step > 0 ? steps.at(hidden, step - 1) : previous_hidden) {
        run(Matmul{.out = steps.at(gates, step),
                   .left = narrowed ? narrowed : state,
                   .right = weight_hh,
                   .transpose_right = true,
                   .accumulate = true});
      }
      const LstmCell update{.gates = steps.at(gates, step),
                            .bias = bias,
                            .previous_cell = step > 0 ? steps.at(cell, step - 1) : previous_cell,
                            .hidden = steps.at(hidden, step),
                            .cell = steps.at(cell, step),
                            .lengths = lengths,
                            .time = static_cast<int32_t>(steps.first_time + steps.position(step))};
      run_cell(run, update, {narrowed, update.hidden});
    }
  }
};

struct LstmBackward {
  RecurrentSteps steps;
  Tensor gates;          // [steps * B, 4H] in: as the forward pass left them; out: their gradient
  Tensor weight_hh;      // [4H, H]
  Tensor cell;           // [steps * B, H]
  Tensor previous_cell;  // [B, H], absent for a zero state
  Tensor d_hidden;       // [steps * B, H]
  Tensor next_gates;     // [B, 4H] the gradient of the step after these, if there is one
  Tensor d_cell;         // [B, H] carried from call to call
  Tensor d_recurrent;    // [B, H] scratch
  Tensor narrowed;       // [B, 4H] scratch, which the program adds where products are in bf16

  bool continues() const { return static_cast<bool>(next_gates); }
  int64_t passed_on() const { return gates.cols; }
  auto reads() { return std::array{&weight_hh, &cell, &previous_cell, &d_hidden, &next_gates}; }
  auto writes() { return std::array{&gates, &d_cell, &d_recurrent, &narrowed}; }

  template <class Run>
  void unroll(const Run& run) const {
    if (narrowed && next_gates) run(Narrow{narrowed, next_gates});
    for (int64_t step = steps.count - 1; step >= 0; --step) {
      const Tensor next = step + 1 < steps.count ? steps.at(gates, step + 1) : next_gates;
      if (next)
        run(Matmul{.out = d_recurrent, .left = narrowed ? narrowed : next, .right = weight_hh});
      const LstmCellBackward update{
          .gates = steps.at(gates, step),
          .cell = steps.at(cell, step),
          .previous_cell = step > 0 ? steps.at(cell, step - 1) : previous_cell,
          .d_hidden = steps.at(d_hidden, step),
          .d_recurrent = next ? d_recurrent : Tensor{},
          .d_cell = d_cell};
      run_cell(run, update, {narrowed, update.gates});
    }
  }
};

// One pass of a device's LstmLibrary: forwards in time, from the zero state, over sequences that
// are all T steps long. Tensors are contiguous, and of the type and sizes that its `room` gives.
struct LibraryLstm {
  enum class Pass : uint8_t { kForward, kBackwardData, kBackwardWeights };

  Pass pass = Pass::kForward;
  LstmShape shape;
  Tensor weights;   // [1, n]; for the last pass, their gradient, which is added to
  Tensor input;     // [T * B, inputs]; for the second pass, its gradient, which is overwritten
  Tensor hidden;    // [T * B, H]
  Tensor d_hidden;  // [T * B, H], for the second pass
  Tensor reserve;   // lives from the first pass to the last
  Tensor scratch;

  auto reads() { return std::array{&weights, &input, &hidden, &d_hidden}; }
  auto writes() {
    const std::array results{&hidden, &input, &weights};
    return std::array{results[static_cast<size_t>(pass)], &reserve, &scratch};
  }
};

}  // namespace nmt
