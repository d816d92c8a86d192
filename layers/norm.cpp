#include "layers/norm.h"

#include "layers/linear.h"

namespace nmt {

NormLayer::NormLayer(Program& program, const char* name, const Sequences& sequences,
                     const Tensor& output)
    : program_(program),
      name_(name),
      sequences_(sequences),
      output_(output),
      hidden_(sequences.chunks()) {}

void NormLayer::fuse_dropout(const Tensor& input, DropoutSite dropout) {
  dropout_ = dropout;
  dropped_ = input.slice_cols(0, width());
}

void NormLayer::set_input_gradient(const Tensor& d_input) {
  d_dropped_ = d_input.slice_cols(0, width());
}

Tensor NormLayer::forward(int chunk, const Parts& hidden, const Tensor& residual) {
  begin_forward(program_, name_);
  hidden_[chunk] = {program_.on(device(), hidden[0]),
                    hidden.size() > 1 ? program_.on(device(), hidden[1]) : Tensor{}};
  residual_ = static_cast<bool>(residual);
  const Tensor output = sequences_.chunk_of(output_, chunk);
  program_.add(RmsNorm{.out = output,
                       .dropped = dropped_ ? sequences_.chunk_of(dropped_, chunk) : Tensor{},
                       .in = hidden_[chunk],
                       .addend = residual,
                       .mask = dropout_.mask(program_, device(), sequences_, chunk)});
  return output;
}

NormLayer::Gradients NormLayer::backward(int chunk, const Tensor& d_output) {
  begin_backward(program_, name_);
  const Halves& hidden = hidden_[chunk];
  const auto like = [&](const Tensor& half) { return half ? program_.temporary_like(half) : half; };
  const RmsNormBackward op{.d_in = {like(hidden.first), like(hidden.second)},
                           .d_addend = residual_ && d_dropped_ ? like(d_dropped_) : Tensor{},
                           .in = hidden,
                           .d_out = d_output ? program_.on(device(), d_output) : d_output,
                           .d_dropped = d_dropped_,
                           .mask = dropout_.mask(program_, device(), sequences_, chunk)};
  program_.add(op);
  return {.d_hidden = {op.d_in.first, op.d_in.second},
          .d_residual = residual_ && !d_dropped_ ? op.d_out : op.d_addend};
}

}  // namespace nmt
