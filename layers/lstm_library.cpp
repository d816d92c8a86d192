// The library runs forwards only, and through the padding: that comes last, so it changes nothing
// before it. For the reverse direction each sentence is turned round on the way in and out.
#include "layers/recurrence.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

class LibraryRecurrence final : public Recurrence {
 public:
  LibraryRecurrence(Program& program, const RecurrentWeights& weights, const Sequences& sequences,
                    const Tensor& input, const Tensor& output)
      : program_(program),
        weights_(weights.shards.front()),
        device_(input.device()),
        shape_{sequences.steps(), sequences.batch(), input.cols, weights.units()},
        room_(device_.spec().lstm_library->sizes(shape_)),
        input_(input),
        output_(output),
        hidden_(!weights.reverse && output.contiguous() ? output : program.temporary_like(output)),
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
    input_ = for_library(input_);
    program_.add(pass(LibraryLstm::Pass::kForward, weights_.for_library.value, input_));
    return mirror_ ? turn(hidden_, output_) : hidden_;
  }

  void backward(int, const Tensor& d_hidden, const Tensor& d_input) override {
    const bool accumulate = program_.mark_written(d_input);
    const Tensor term = accumulate ? program_.temporary_like(d_input) : d_input;
    LibraryLstm data = pass(LibraryLstm::Pass::kBackwardData, weights_.for_library.value,
                            mirror_ ? program_.temporary_like(term) : term);
    data.d_hidden = for_library(d_hidden);
    program_.add(data);
    if (mirror_) turn(data.input, term);
    if (accumulate) program_.add(Add{d_input, d_input, term});
    add_parameter_gradients();
  }

  RecurrentState state_at(int64_t) const override {
    throw Error("an LSTM library shows no states");
  }

 private:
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

  // The library can only add, and only to a gradient of its weights' type.
  void add_parameter_gradients() {
    if (!weights_.for_library.gradient) return;
    bool accumulate = false;
    for (const Parameter& parameter : {weights_.weight_ih, weights_.weight_hh, weights_.bias})
      accumulate = program_.mark_written(parameter.gradient);
    const auto& [value, gradient] = weights_.for_library;
    const bool direct = value.type == gradient.type;
    const Tensor sum = direct ? gradient : program_.temporary_like(value);
    if (!direct || !accumulate) add_deferrable(program_, Zero{sum});
    add_deferrable(program_, pass(LibraryLstm::Pass::kBackwardWeights, sum, input_));
    if (!direct) add_deferrable(program_, Accumulate{gradient, sum, accumulate});
  }

  Tensor turn(const Tensor& sequence, const Tensor& out) {
    program_.add(GatherRows{.out = out, .in = sequence, .rows = mirror_});
    return out;
  }

  // Contiguous, and forwards in time.
  Tensor for_library(const Tensor& sequence) {
    if (mirror_) return turn(sequence, program_.temporary_like(sequence));
    return program_.contiguous(sequence);
  }

  Program& program_;
  const RecurrentShard& weights_;
  Device& device_;
  LstmShape shape_;
  LstmSizes room_;
  Tensor input_;  // after the forward pass, as the library saw it
  Tensor output_;
  Tensor hidden_, reserve_;  // as the library wrote them
  Tensor mirror_;            // [1, T * B] each position's row from the other end of its sentence
};

}  // namespace

std::unique_ptr<Recurrence> library_lstm(Program& program, const RecurrentWeights& weights,
                                         const Sequences& sequences, const Tensor& input,
                                         const Tensor& output) {
  return std::make_unique<LibraryRecurrence>(program, weights, sequences, input, output);
}

}  // namespace nmt
