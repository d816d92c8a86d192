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

// The update of one replica's buckets on one device.
class DeviceUpdate {
 public:
  // `shared` has what all its buckets share.
  DeviceUpdate(Program& program, Optimizer optimizer, const StepSettings& settings,
               const UpdateInputs& shared, const HostBuffers& buffers, const Tensor& host_scalars)
      : program_(program),
        optimizer_(optimizer),
        settings_(settings),
        on_device_(shared),
        on_host_{.squared_norm = buffers.squared_norm.tensor(),
                 .scalars = host_scalars,
                 .max_norm = shared.max_norm},
        buffers_(buffers) {
    if (on_host_.squared_norm) program.add(Copy{on_host_.squared_norm, shared.squared_norm});
  }

  void add(const Bucket& bucket) {
    if (bucket.offloaded) return add_on_host(bucket);
    UpdateInputs inputs = on_device_;
    inputs.gradients = owned_part(bucket, bucket.gradients);
    inputs.master = owned_part(bucket, bucket.weights);
    if (bucket.master.tensor())
      inputs.weights = std::exchange(inputs.master, bucket.master.tensor());
    update(inputs, bucket, {0, bucket.owned.size()});
  }

 private:
  void add_on_host(const Bucket& bucket) {
    const int64_t half = buffers_.gradients.tensor().cols / 2;
    for (int64_t first = 0; first < bucket.owned.size(); first += half, ++pieces_) {
      const int64_t count = std::min(half, bucket.owned.size() - first);
      UpdateInputs inputs = on_host_;
      inputs.master = bucket.master.tensor().slice_cols(first, count);
      inputs.gradients = buffers_.gradients.tensor().slice_cols(pieces_ % 2 * half, count);
      inputs.weights = buffers_.weights.tensor().slice_cols(pieces_ % 2 * half, count);
      program_.add(
          Copy{inputs.gradients, owned_part(bucket, bucket.gradients).slice_cols(first, count)});
      update(inputs, bucket, {first, first + count});
      program_.add(
          Copy{owned_part(bucket, bucket.weights).slice_cols(first, count), inputs.weights});
    }
  }

  void update(const UpdateInputs& inputs, const Bucket& bucket, Range elements) {
    std::vector<Tensor> slots(bucket.slots.size());
    std::ranges::transform(bucket.slots, slots.begin(), [&](const Allocation& slot) {
      return slot.tensor().slice_cols(elements.begin, elements.size());
    });
    program_.add(spec_of(optimizer_).update(inputs, slots, settings_));
  }

  Program& program_;
  Optimizer optimizer_;
  const StepSettings& settings_;
  UpdateInputs on_device_, on_host_;
  const HostBuffers& buffers_;
  int64_t pieces_ = 0;  // that have passed through the buffers
};

// The indices of the trained buckets. Offloaded ones come last, as the backward pass leaves them,
// so that the first gradients reach the host during that pass.
std::vector<size_t> update_order(const std::deque<Bucket>& buckets) {
  std::vector<size_t> order, offloaded;
  for (size_t b = 0; b < buckets.size(); ++b) {
    if (buckets[b].trained()) (buckets[b].offloaded ? offloaded : order).push_back(b);
  }
  order.insert(order.end(), offloaded.rbegin(), offloaded.rend());
  return order;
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
  Device* host = model.replicas().front().host;
  const Tensor host_scalars = host ? program.upload_floats(*host, scalars) : Tensor{};
  std::vector<std::deque<DeviceUpdate>> updates(norms.size());  // by replica and position
  for (const Replica& replica : model.replicas()) {
    for (size_t position = 0; Device * device : replica.group) {
      const UpdateInputs shared{.squared_norm = program.on(*device, norms[replica.index]),
                                .scalars = program.upload_floats(*device, scalars),
                                .max_norm = settings.clip_norm};
      updates[replica.index].emplace_back(program, *model.optimizer(), settings, shared,
                                          replica.host_buffers[position++], host_scalars);
    }
  }
  // The host takes long enough to hide the earlier groups behind it.
  BucketExchange weights(program, model, exchanges, &Bucket::weights, all, /*groups=*/host ? 4 : 1);
  for (const size_t b : update_order(buckets)) {
    begin(program, "update");
    for (const Replica& replica : model.replicas())
      updates[replica.index][buckets[b].position].add(replica.buckets[b]);
    weights.add(b);
  }
  weights.flush();
  return norms.front();
}

}  // namespace nmt
