#include "nmt/model/model.h"

#include "src/base/errors.h"

namespace nmt {

Model::Model(ModelSpec spec, const Devices& devices, int held_replicas) : spec_(std::move(spec)) {
  for (int index = 0; index < held_replicas; ++index) replicas_.emplace_back(spec_, devices, index);
}

void Model::record_zeroing(Program& program) const {
  for (const Replica& replica : replicas_) {
    for (const Bucket& bucket : replica.buckets) {
      for (const Allocation* memory : {&bucket.weights, &bucket.gradients, &bucket.master}) {
        if (memory->tensor()) program.add(Zero{memory->tensor()});
      }
      for (const Allocation& slot : bucket.slots) program.add(Zero{slot.tensor()});
    }
  }
}

void Model::record_initialization(Program& program, uint64_t seed) const {
  for (const TensorInfo& tensor : model_tensors(config())) {
    // A vector is drawn as a column, so that its shards are rows like a matrix's.
    const int64_t cols = tensor.size() / tensor.shape.front();
    for (const Slice& slice : locate(tensor.name, ParameterState::kWeights, {0, tensor.size()})) {
      // A replica's own elements may begin and end inside a row.
      for (int64_t first = slice.elements.begin; first < slice.elements.end;) {
        const int64_t left = slice.elements.end - first;
        const int64_t width = std::min(left, cols - first % cols);
        const int64_t rows = width == cols ? left / cols : 1;
        const Tensor part = slice.memory.slice_cols(first - slice.elements.begin, rows * width);
        program.add(Uniform{.out = part.reshape(rows, width),
                            .key = derive_key(seed, tensor.name),
                            .first_row = first / cols,
                            .first_col = static_cast<int32_t>(first % cols),
                            .bound = tensor.initial_bound});
        first += part.size();
      }
    }
  }
}

std::vector<Model::Slice> Model::locate(const std::string& tensor, ParameterState state,
                                        Range elements) const {
  const auto& known = replicas_.front().tensors;
  if (!known.contains(tensor) ||
      !Range{0, known.at(tensor).back().runs.back().end}.covers(elements) ||
      static_cast<size_t>(state) > known.at(tensor).front().bucket->slots.size()) {
    throw Error("the model has no such part of {}", tensor);
  }
  std::vector<Slice> slices;
  for (const Replica& replica : replicas_) {
    for (const TensorShard& shard : replica.tensors.at(tensor)) {
      const Bucket& bucket = *shard.bucket;
      // `memory` holds the bucket's elements from `first` on.
      const auto add = [&](const Allocation& allocation, int64_t first, bool is_copy) {
        const Tensor& memory = allocation.tensor();
        int64_t start = shard.parameter.value.offset - bucket.weights.tensor().offset;  // of a run
        for (const Range run : shard.runs) {
          const int64_t origin = run.begin - start + first;
          const Range held = elements.intersect(run).intersect({origin, origin + memory.cols});
          if (!held.empty())
            slices.push_back({memory.slice_cols(held.begin - origin, held.size()), held, is_copy});
          start += run.size();
        }
      };
      if (state == ParameterState::kWeights) {
        add(bucket.master, bucket.owned.begin, false);
        add(bucket.weights, 0, has_master_weights(tensor) || replica.index > 0);
      } else {
        add(bucket.slots[static_cast<size_t>(state) - 1], bucket.owned.begin, false);
      }
    }
  }
  return slices;
}

}  // namespace nmt
