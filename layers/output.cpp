#include "layers/output.h"

namespace nmt {

// Each part has a product with its own columns of the weight, so nothing is concatenated.
Tensor OutputLayer::forward(int chunk, const Parts& parts) {
  begin_forward(program_, weights_.name);
  values_ = program_.activation(device(), parts.front().rows, weights_.bias.value.cols);
  parts_.clear();
  for (size_t i = 0; i < parts.size(); ++i) {
    program_.add(Matmul{.out = values_,
                        .left = parts_.emplace_back(program_.on(device(), parts[i])),
                        .right = weights_.weights[i].value,
                        .transpose_right = true,
                        .accumulate = i > 0});
  }

  std::vector<int32_t> row_of_token;
  token_of_row_.clear();
  const Range times = sequences_.times(chunk);
  for (int64_t time = times.begin; time < times.end; ++time) {
    for (const int32_t length : sequences_.lengths()) {
      const auto row = static_cast<int32_t>(token_of_row_.size());
      token_of_row_.push_back(time < length ? static_cast<int32_t>(row_of_token.size()) : kPadding);
      if (time < length) row_of_token.push_back(row);
    }
  }
  row_of_token.resize(sequences_.packed_rows(chunk, std::ssize(row_of_token)), kPadding);
  const Tensor tokens = program_.activation(device(), std::ssize(row_of_token), values_.cols);
  program_.add(TanhDropout{.out = tokens,
                           .in = values_,
                           .bias = weights_.bias.value,
                           .rows = program_.upload(device(), row_of_token),
                           .mask = dropout_.mask(program_, device(), sequences_, chunk)});
  return tokens;
}

Parts OutputLayer::backward(int chunk, const Tensor& d_tokens) {
  begin_backward(program_, weights_.name);
  program_.add(TanhDropoutBackward{.values = values_,
                                   .d_out = program_.on(device(), d_tokens),
                                   .bias = weights_.bias.value,
                                   .out_rows = program_.upload(device(), token_of_row_),
                                   .mask = dropout_.mask(program_, device(), sequences_, chunk)});
  Parts d_parts;
  for (size_t i = 0; i < parts_.size(); ++i) {
    d_parts.push_back(project_backward(program_, weights_.weights[i], values_));
    add_weight_gradient(program_, weights_.weights[i], parts_[i], values_);
  }
  add_bias_gradient(program_, weights_.bias, values_);
  return d_parts;
}

}  // namespace nmt
