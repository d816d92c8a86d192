#include "nmt/model/update.h"

#include <utility>

namespace nmt {
namespace {

void begin(Program& program, const char* label, bool exchange = false) {
  program.traits = {
      .label = label, .micro_batch = program.traits.micro_batch, .exchange = exchange};
}

Tensor owned_part(const Bucket& bucket, const Allocation& memory) {
  return memory.tensor().slice_cols(bucket.owned.begin, bucket.owned.size());
}

// Starts the exchange of some buckets' weights or gradients as they become ready. NCCL's go in
// `groups` of about equal size, since each call holds up every GPU's launches.
class BucketExchange {
 public:
  BucketExchange(Program& program, const Model& model, const Exchanges& exchanges,
                 Allocation Bucket::*memory, Range buckets, int groups)
      : program_(program),
        model_(model),
        exchanges_(exchanges),
        memory_(memory),
        waiting_(model.plan().group_size) {
    if (model.plan().all_reduce != AllReduce::kNccl) return;
    for (int64_t index = buckets.begin; index < buckets.end; ++index) {
      const Bucket& bucket = model.replicas().front().buckets[index];
      waiting_[bucket.position].wanted += divide_up(bucket.gradients.tensor().cols, groups);
    }
  }

  void add(size_t index) {
    const Bucket& bucket = model_.replicas().front().buckets[index];
    Group& group = waiting_[bucket.position];
    // Exchanges move 32-bit words, so 16-bit weights travel in pairs.
    for (const Replica& replica : model_.replicas())
      group.tensors.push_back((replica.buckets[index].*memory_).tensor().as(DataType::kFloat32));
    group.elements += bucket.weights.tensor().cols;
    if (group.elements >= group.wanted) send(bucket.position);
  }

  void flush() {
    for (size_t position = 0; position < waiting_.size(); ++position) send(position);
  }

 private:
  struct Group {
    int64_t wanted = 0;  // elements
    int64_t elements = 0;
    std::vector<Tensor> tensors;
  };

  void send(size_t position) {
    Group& group = waiting_[position];
    if (group.tensors.empty()) return;
    const auto buckets = static_cast<int>(group.tensors.size() / model_.replicas().size());
    const auto start = memory_ == &Bucket::gradients ? &Exchange::reduce : &Exchange::broadcast;
    begin(program_, "exchange", true);
    (exchanges_[position].*start)(program_, group.tensors, buckets);
    group = {group.wanted};
  }

  Program& program_;
  const Model& model_;
  const Exchanges& exchanges_;
  Allocation Bucket::*memory_;
  std::vector<Group> waiting_;  // by position
};

void reduce_gradients(Program& program, const Model& model, const Exchanges& exchanges,
                      Range buckets, int groups) {
  BucketExchange exchange(program, model, exchanges, &Bucket::gradients, buckets, groups);
  for (int64_t index = buckets.end - 1; index >= buckets.begin; --index) {
    if (model.replicas().front().buckets[index].trained()) exchange.add(index);
  }
  exchange.flush();
}

// A replica without sentences has had no backward pass to write its gradients.
void zero_unwritten_gradients(Program& program, const Replica& replica) {
  for (const auto& [name, tensors] : replica.tensors) {
    for (const TensorShard& shard : tensors) {
      if (shard.bucket->trained() && !program.mark_written(shard.parameter.gradient))
        program.add(Zero{shard.parameter.gradient});
    }
  }
}

// Puts into `sum` that of the squares of the gradients that a replica owns on one device.
Tensor owned_squares(Program& program, const Replica& replica, int position, const Tensor& sum) {
  const auto stretches = [&](const Bucket& bucket) {
    return bucket.position == position && bucket.trained()
               ? divide_up(bucket.owned.size(), SumSquares::kStretch)
               : 0;
  };
  int64_t count = 0;
  for (const Bucket& bucket : replica.buckets) count += stretches(bucket);
  const Tensor sums = program.temporary(*replica.group[position], count, 1);
  for (const Bucket& bucket : replica.buckets) {
    if (stretches(bucket) == 0) continue;
    count -= stretches(bucket);
    program.add(SumSquares{.out = sums.slice_rows(count, stretches(bucket)),
                           .in = owned_part(bucket, bucket.gradients)});
  }
  program.add(ColumnSums{.out = sum, .in = sums});
  return sum;
}

// For each replica, on its first device. All get the very same bits, so all clip or skip alike.
std::vector<Tensor> squared_norms(Program& program, const Model& model,
                                  const Exchanges& exchanges) {
  const int replicas = model.plan().all_replicas();
  const Route& route = exchanges[0].route();
  std::vector<Tensor> shares;  // [1, replicas], in which each owner fills in its own
  for (const Replica& replica : model.replicas()) {
    shares.push_back(program.temporary(*replica.group[0], 1, replicas));
    if (exchanges[0].muted()) program.add(Zero{shares.back()});
    const Range own = route.owned(replica.number, replicas);
    if (own.empty()) continue;
    std::vector<Tensor> terms;
    terms.reserve(replica.group.size());
    for (int position = 0; position < std::ssize(replica.group); ++position) {
      terms.push_back(owned_squares(program, replica, position,
                                    position == 0
                                        ? shares.back().slice_cols(own.begin, 1)
                                        : program.temporary(*replica.group[position], 1, 1)));
    }
    sum_on(program, *replica.group[0], terms);
  }
  begin(program, "exchange", true);
  exchanges[0].broadcast(program, shares);
  begin(program, "update");
  const int owners = route.central ? 1 : replicas;
  for (Tensor& share : shares) {
    const Tensor column = share.slice_cols(0, owners).reshape(owners, 1);
    share = owners == 1 ? column : program.temporary(share.device(), 1, 1);
    if (owners > 1) program.add(ColumnSums{.out = share, .in = column});
  }
  return shares;
}

// `inputs` has what all of a device's buckets share.
void update_bucket(Program& program, const Bucket& bucket, Optimizer optimizer,
                   const StepSettings& settings, UpdateInputs inputs) {
  inputs.gradients = owned_part(bucket, bucket.gradients);
  inputs.master = owned_part(bucket, bucket.weights);
  if (bucket.master.tensor()) inputs.weights = std::exchange(inputs.master, bucket.master.tensor());
  std::vector<Tensor> slots(bucket.slots.size());
  std::ranges::transform(bucket.slots, slots.begin(), &Allocation::tensor);
  program.add(spec_of(optimizer).update(inputs, slots, settings));
}

}  // namespace

Tensor record_update(Program& program, const Model& model, const Exchanges& exchanges,
                     const StepSettings& settings, float loss_scale) {
  const std::deque<Bucket>& buckets = model.replicas().front().buckets;
  begin(program, "update");
  for (const Replica& replica : model.replicas()) zero_unwritten_gradients(program, replica);

  // Buckets set out as the backward pass leaves them. Those above the encoder's first layer do not
  // wait for it, so that they travel during its backward pass.
  const auto first_layer = std::find_if(buckets.rbegin(), buckets.rend(), [](const Bucket& bucket) {
    return bucket.layer->kind == LayerKind::kEncoder && bucket.layer->height == 0;
  });
  const Range all{0, std::ssize(buckets)}, last{0, buckets.rend() - first_layer};
  reduce_gradients(program, model, exchanges, {last.end, all.end}, /*groups=*/2);
  reduce_gradients(program, model, exchanges, last, /*groups=*/1);

  begin(program, "update");
  const std::vector<Tensor> norms = squared_norms(program, model, exchanges);
  const auto [step_size, deviation_scale] = spec_of(*model.optimizer()).scalars(settings);
  const std::array<float, kUpdateScalars> scalars{
      step_size, deviation_scale, 1 / loss_scale,
      1 - settings.learning_rate * settings.weight_decay};
  std::vector<std::vector<UpdateInputs>> shared(norms.size());  // by replica and position
  for (size_t r = 0; r < norms.size(); ++r) {
    for (Device* device : model.replicas()[r].group) {
      shared[r].push_back({.squared_norm = program.on(*device, norms[r]),
                           .scalars = program.upload_floats(*device, scalars),
                           .max_norm = settings.clip_norm});
    }
  }
  BucketExchange weights(program, model, exchanges, &Bucket::weights, all, /*groups=*/1);
  for (size_t b = 0; b < buckets.size(); ++b) {
    if (!buckets[b].trained()) continue;
    begin(program, "update");
    for (size_t r = 0; r < norms.size(); ++r) {
      const Bucket& bucket = model.replicas()[r].buckets[b];
      update_bucket(program, bucket, *model.optimizer(), settings, shared[r][bucket.position]);
    }
    weights.add(b);
  }
  weights.flush();
  return norms.front();
}

}  // namespace nmt
