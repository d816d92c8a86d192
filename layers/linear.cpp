#include "layers/linear.h"

namespace nmt {

void add_deferrable(Program& program, Operation operation) {
  program.traits.deferrable = true;
  program.add(std::move(operation));
  program.traits.deferrable = false;
}

Tensor project(Program& program, const Parameter& weight, const Tensor& in, Tensor out) {
  if (!out) out = program.activation(weight.device(), in.rows, weight.value.rows);
  program.add(Matmul{.out = out, .left = in, .right = weight.value, .transpose_right = true});
  return out;
}

Tensor project_backward(Program& program, const Parameter& weight, const Tensor& d_out,
                        const Tensor& d_in) {
  const Tensor out =
      d_in ? d_in : program.activation(weight.device(), d_out.rows, weight.value.cols);
  program.add(Matmul{.out = out,
                     .left = d_out,
                     .right = weight.value,
                     .accumulate = d_in && program.mark_written(d_in)});
  return out;
}

void add_weight_gradient(Program& program, const Parameter& weight, const Tensor& in,
                         const Tensor& d_out) {
  if (!weight.gradient) return;
  add_deferrable(program, Matmul{.out = weight.gradient,
                                 .left = d_out,
                                 .right = in,
                                 .transpose_left = true,
                                 .accumulate = program.mark_written(weight.gradient)});
}

void add_bias_gradient(Program& program, const Parameter& bias, const Tensor& d_out) {
  if (!bias.gradient) return;
  add_deferrable(program, ColumnSums{.out = bias.gradient,
                                     .in = d_out,
                                     .accumulate = program.mark_written(bias.gradient)});
}

void add_term(Program& program, const Tensor& sum, const Tensor& term) {
  if (!program.mark_written(sum)) return program.add(Copy{.out = sum, .in = term});
  program.add(Add{sum, sum, program.on(sum.device(), term)});
}

Tensor sum_on(Program& program, Device& device, const std::vector<Tensor>& terms) {
  const Tensor sum = program.on(device, terms.front());
  for (size_t i = 1; i < terms.size(); ++i) {
    if (terms[i]) program.add(Add{sum, sum, program.on(device, terms[i])});
  }
  return sum;
}

}  // namespace nmt
