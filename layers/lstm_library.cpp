// The library runs forwards only, and through the padding: that comes last, so it changes nothing
// before it. For the reverse direction each sentence is turned round on the way in and out.
#include "layers/recurrence.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

class LibraryRecurrence final : public Recurrence {
 public:
  LibraryRecurrence(Program& program, const RecurrentWeights& weights, const Sequences& sequences,
                    const Tensor& input)
      : program_(program),
        weights_(weights),
        device_(input.device()),
        shape_{sequences.steps(), sequences.batch(), input.cols, weights.weight_hh.value.cols},
        room_(device_.spec().lstm_library->room(shape_)),
        input_(input),
        hidden_(program.temporary(device_, input.rows, shape_.units, room_.type)),
        reserve_(bytes(room_.reserve_bytes)) {
    if (!weights.reverse) return;
    std::vector<int32_t> rows;
    for (int time = 0; time < sequences.steps(); ++time) {
      for (int b = 0; b < sequences.batch(); ++b) {
        const int mirrored = sequences.lengths()[b] - 1 - time;
        rows.push_back(mirrored < 0 ? kPadding : mirrored * sequences.batch() + b);
      }
    }
    mirror_ = program.upload(device_, rows);
  }

  Tensor forward(int) override {
    input_ = to_library(input_);
    program_.add(pass(LibraryLstm::Pass::kForward, packed_weights(), input_));
    return turned(widened(hidden_));
  }

  Tensor backward(int, const Tensor& d_hidden) override {
    const Tensor d_input = program_.temporary_like(input_);
    // Packing the weights again costs less than holding a copy of every layer's.
    LibraryLstm data = pass(LibraryLstm::Pass::kBackwardData, packed_weights(), d_input);
    data.d_hidden = to_library(d_hidden);
    program_.add(data);
    const Tensor result = turned(widened(d_input));

    program_.traits.deferrable = true;
    const Tensor d_packed = zeroed_weights();
    program_.add(pass(LibraryLstm::Pass::kBackwardWeights, d_packed, input_));
    for_each_parameter(d_packed, [&](const Parameter& parameter, const Tensor& gradient) {
      program_.add(Add{parameter.gradient, parameter.gradient, widened(gradient)});
    });
    program_.traits.deferrable = false;
    return result;
  }

  RecurrentState state_at(int64_t) const override {
    throw Error("an LSTM library shows no states");
  }

 private:
  bool narrow() const { return room_.type == DataType::kBfloat16; }
  Tensor bytes(int64_t count) {
    return program_.temporary(device_, 1, divide_up(count, sizeof(float)));
  }

  LibraryLstm pass(LibraryLstm::Pass which, const Tensor& weights, const Tensor& input) {
    return {.pass = which,
            .shape = shape_,
            .weights = weights,
            .input = input,
            .hidden = hidden_,
            .reserve = reserve_,
            .scratch = bytes(room_.scratch_bytes)};
  }

  void for_each_parameter(const Tensor& packed, const auto& visit) const {
    for (const auto& [parameter, offset] :
         {std::pair(weights_.weight_ih, room_.weight_ih),
          std::pair(weights_.weight_hh, room_.weight_hh), std::pair(weights_.bias, room_.bias)}) {
      const Tensor& value = parameter.value;
      visit(parameter, packed.slice_cols(offset, value.size()).reshape(value.rows, value.cols));
    }
  }

  Tensor zeroed_weights() {
    const Tensor memory = bytes(room_.weights * size_of(room_.type));
    program_.add(Zero{memory});
    return memory.as(room_.type).slice_cols(0, room_.weights);
  }

  Tensor packed_weights() {
    const Tensor packed = zeroed_weights();
    for_each_parameter(packed, [&](const Parameter& parameter, const Tensor& place) {
      program_.add(narrow() ? Operation(Narrow{place, parameter.value})
                            : Copy{place, parameter.value});
    });
    return packed;
  }

  Tensor turned(const Tensor& sequence) {
    if (!mirror_) return sequence;
    const Tensor out = program_.temporary_like(sequence);
    program_.add(GatherRows{.out = out, .in = sequence, .rows = mirror_});
    return out;
  }

  Tensor to_library(const Tensor& sequence) {
    if (!narrow()) return turned(sequence);
    const Tensor out = program_.temporary(device_, sequence.rows, sequence.cols, room_.type);
    program_.add(Narrow{.out = out, .in = turned(sequence)});
    return out;
  }

  Tensor widened(const Tensor& tensor) {
    if (!narrow()) return tensor;
    const Tensor out = program_.temporary(device_, tensor.rows, tensor.cols);
    program_.add(Widen{.out = out, .in = tensor});
    return out;
  }

  Program& program_;
  const RecurrentWeights& weights_;
  Device& device_;
  LstmShape shape_;
  LstmRoom room_;
  Tensor input_;  // after the forward pass, as the library saw it
  Tensor hidden_, reserve_;
  Tensor mirror_;  // [1, T * B] each position's row from the other end of its sentence
};

}  // namespace

std::unique_ptr<Recurrence> library_lstm(Program& program, const RecurrentWeights& weights,
                                         const Sequences& sequences, const Tensor& input) {
  return std::make_unique<LibraryRecurrence>(program, weights, sequences, input);
}

}  // namespace nmt
