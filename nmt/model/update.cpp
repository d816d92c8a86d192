#include "nmt/model/update.h"

namespace nmt {
namespace {

void begin(Program& program, const char* label, bool exchange = false) {
  program.traits = {.label = label, .wave = program.traits.wave, .exchange = exchange};
}

Tensor owned_part(const Block& block, const Allocation& memory) {
  return memory.tensor().slice_cols(block.owned.begin, block.owned.size());
}

// One block's weights or gradients in every replica.
std::vector<Tensor> across_replicas(const Model& model, size_t block, Allocation Block::*memory) {
  std::vector<Tensor> tensors;
  for (const Replica& replica : model.replicas()) {
    tensors.push_back((replica.blocks[block].*memory).tensor());
  }
  return tensors;
}

Tensor sum_of_rows(Program& program, const Tensor& column) {
  const Tensor sum = program.zeros(column.device(), 1, 1);
  program.add(AddColumnSums{.out = sum, .in = column});
  return sum;
}

// The sum of squares of the gradients that a replica owns on one device.
Tensor owned_squares(Program& program, const Replica& replica, int position) {
  const auto stretches = [&](const Block& block) {
    return block.position == position ? divide_up(block.owned.size(), SumSquares::kStretch) : 0;
  };
  int64_t count = 0;
  for (const Block& block : replica.blocks) count += stretches(block);
  const Tensor sums = program.temporary(*replica.group[position], count, 1);
  for (const Block& block : replica.blocks) {
    if (stretches(block) == 0) continue;
    count -= stretches(block);
    program.add(SumSquares{.out = sums.slice_rows(count, stretches(block)),
                           .in = owned_part(block, block.gradients)});
  }
  return sum_of_rows(program, sums);
}

// For each replica, on its first device. All get the very same bits, so all clip or skip alike.
std::vector<Tensor> squared_norms(Program& program, const Model& model) {
  const int replicas = model.plan().all_replicas();
  std::vector<Tensor> shares;  // [1, replicas], in which each replica fills in its own
  for (const Replica& replica : model.replicas()) {
    shares.push_back(program.zeros(*replica.group[0], 1, replicas));
    const Range own = model.exchanges()[0].route().owned(replica.number, replicas);
    if (own.empty()) continue;
    std::vector<Tensor> terms = {shares.back().slice_cols(own.begin, 1)};
    for (int position = 0; position < std::ssize(replica.group); ++position) {
      terms.push_back(owned_squares(program, replica, position));
    }
    sum_on(program, *replica.group[0], terms);
  }
  begin(program, "exchange", true);
  model.exchanges()[0].broadcast(program, shares);
  begin(program, "update");
  for (Tensor& share : shares) share = sum_of_rows(program, share.reshape(replicas, 1));
  return shares;
}

void update_block(Program& program, const Block& block, Optimizer optimizer,
                  const StepSettings& settings, const Tensor& squared_norm) {
  const Clipping clipping{.squared_norm = squared_norm, .max_norm = settings.clip_norm};
  const Tensor weights = owned_part(block, block.weights);
  const Tensor gradients = owned_part(block, block.gradients);
  if (optimizer == Optimizer::kSgd) {
    program.add(SgdUpdate{weights, gradients, clipping, settings.learning_rate});
    return;
  }
  const double mean_bias = 1 - std::pow(AdamUpdate::kMeanDecay, settings.step);
  const double variance_bias = 1 - std::pow(AdamUpdate::kVarianceDecay, settings.step);
  program.add(AdamUpdate{.weights = weights,
                         .gradients = gradients,
                         .mean = block.mean.tensor(),
                         .variance = block.variance.tensor(),
                         .clipping = clipping,
                         .step_size = static_cast<float>(settings.learning_rate / mean_bias),
                         .deviation_scale = static_cast<float>(1 / std::sqrt(variance_bias))});
}

// The update zeroes the rest.
void zero_unowned_gradients(Program& program, const Block& block) {
  const Tensor& gradients = block.gradients.tensor();
  program.add(Zero{gradients.slice_cols(0, block.owned.begin)});
  program.add(Zero{gradients.slice_cols(block.owned.end, gradients.cols - block.owned.end)});
}

}  // namespace

Tensor record_update(Program& program, const Model& model, const StepSettings& settings) {
  const std::deque<Block>& blocks = model.replicas().front().blocks;

  // Each block sets out as soon as the backward pass has left it.
  begin(program, "exchange", true);
  for (size_t b = blocks.size(); b-- > 0;) {
    model.exchanges()[blocks[b].position].reduce(program,
                                                 across_replicas(model, b, &Block::gradients));
  }

  begin(program, "update");
  const std::vector<Tensor> norms = squared_norms(program, model);
  std::vector<std::vector<Tensor>> local_norms(norms.size());  // by replica and position
  for (size_t r = 0; r < norms.size(); ++r) {
    for (Device* device : model.replicas()[r].group) {
      local_norms[r].push_back(program.on(*device, norms[r]));
    }
  }
  for (size_t b = 0; b < blocks.size(); ++b) {
    begin(program, "update");
    for (size_t r = 0; r < norms.size(); ++r) {
      const Block& block = model.replicas()[r].blocks[b];
      update_block(program, block, *model.optimizer(), settings, local_norms[r][block.position]);
      zero_unowned_gradients(program, block);
    }
    begin(program, "exchange", true);
    model.exchanges()[blocks[b].position].broadcast(program,
                                                    across_replicas(model, b, &Block::weights));
  }
  return norms.front();
}

}  // namespace nmt
