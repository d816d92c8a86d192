#include "nmt/model/replica.h"

#include <climits>
#include <cmath>
#include <utility>

#include "nmt/model/cell.h"
#include "src/base/errors.h"
#include "src/cpu/products/products.h"

namespace nmt {
namespace {

constexpr int64_t kAligned = kAlignment / sizeof(float);  // elements

// A bucket that lies as the library wants its weights needs no repacking.
std::vector<int64_t> library_offsets(const LstmLibrary& library, const LayerInfo& layer) {
  const LstmSizes room = library.sizes({.steps = 2,
                                        .batch = 1,
                                        .inputs = layer.find("weight_ih")->shape[1],
                                        .units = layer.find("weight_hh")->shape[1]});
  return {room.weight_ih, room.weight_hh, room.bias, room.weights};
}

// The elements that some words or units have in a tensor: a recurrent layer's have rows in each
// gate.
std::vector<Range> runs_of(const TensorInfo& tensor, const LayerInfo& layer, Range part,
                           int64_t units) {
  if (layer.recurrent() ? part.size() == units : !layer.by_vocabulary())
    return {{0, tensor.size()}};
  const int64_t rows = tensor.shape.front();
  const int64_t width = tensor.size() / rows;
  std::vector<Range> runs;
  for (int64_t first = 0; first < rows; first += layer.recurrent() ? units : rows)
    runs.push_back({(first + part.begin) * width, (first + part.end) * width});
  return runs;
}

int64_t total_size(const std::vector<Range>& runs) {
  int64_t size = 0;
  for (const Range run : runs) size += run.size();
  return size;
}

}  // namespace

Replica::Replica(const ModelSpec& spec, const Devices& devices, int replica)
    : index(replica),
      number(spec.process * spec.plan.replicas + replica),
      input_feeding(spec.config.decoder == DecoderKind::kInputFeeding),
      joint_norm(spec.config.joint_norm()),
      spec_(spec),
      layers_(model_layers(spec.config, spec.member)) {
  for (int position = 0; position < spec.plan.group_size; ++position)
    group.push_back(devices.at(replica * spec.plan.group_size + position).get());
  if (!spec.plan.offloaded.empty()) host = devices.back().get();
  for (const LayerInfo& layer : layers_) {
    if (layer.by_vocabulary()) {
      for (const auto& [device, source, target] : spec.plan.shards)
        add_shard({layer, device, layer.kind == LayerKind::kSourceEmbedding ? source : target});
      continue;
    }
    const std::vector<int>& positions = spec.plan.layers.at(layer.name);
    const std::vector<Range> units = shard_units(spec.config.hidden_size, std::ssize(positions));
    for (size_t k = 0; k < units.size(); ++k) add_shard({layer, positions[k], units[k]});
  }
  add_host_buffers();
  if (spec.config.tying == Tying::kAll) target_embedding.shards = source_embedding.shards;
  if (spec.config.scale_embeddings) {
    source_embedding.scale = target_embedding.scale =
        std::sqrt(static_cast<float>(spec.config.embedding_size));
  }
}

Parameter Replica::add_buckets(const Shard& shard) {
  const LayerInfo& layer = shard.layer;
  const int64_t units = spec_.config.hidden_size;
  Parameter for_library;
  for (const bool frozen : {false, true}) {
    std::vector<TensorInfo> held = layer.tensors;
    std::erase_if(held, [&](const TensorInfo& tensor) {
      return tensor.frozen != frozen || layout_for(tensor.use) != WeightLayout::kPlain;
    });
    if (held.empty()) continue;
    const bool by_library = spec_.plan.kernels.cudnn && layer.recurrent() &&
                            spec_.config.cell == CellKind::kLstm && shard.part.size() == units &&
                            held.size() == layer.tensors.size();
    std::vector<int64_t> offsets{0};  // of each tensor, then of the end
    for (const TensorInfo& tensor : held)
      offsets.push_back(offsets.back() +
                        round_up(total_size(runs_of(tensor, layer, shard.part, units)), kAligned));
    if (by_library)
      offsets = library_offsets(*group.at(shard.position)->spec().lstm_library, layer);

    const Bucket& bucket = add_bucket(shard, frozen, offsets.back());
    const Parameter whole{bucket.weights.tensor(), bucket.gradients.tensor()};
    if (by_library) for_library = whole;
    for (size_t t = 0; t < held.size(); ++t) {
      const std::vector<Range> runs = runs_of(held[t], layer, shard.part, units);
      const int64_t count = total_size(runs);
      const int64_t cols = held[t].shape.size() == 2 ? held[t].shape[1] : count;
      const auto view = [&](const Tensor& flat) {
        return flat ? flat.slice_cols(offsets[t], count).reshape(count / cols, cols) : Tensor{};
      };
      tensors[held[t].name].push_back({&bucket, {view(whole.value), view(whole.gradient)}, runs});
    }
  }
  return for_library;
}

const Bucket& Replica::add_bucket(const Shard& shard, bool frozen, int64_t elements) {
  const Plan& plan = spec_.plan;
  const LayerInfo& layer = shard.layer;
  Device& device = *group.at(shard.position);
  const int64_t size = round_up(elements, plan.all_replicas() * kAligned);
  if (size > INT_MAX) {
    throw OutOfMemory(
        "{} has {} parameters on one device, and the most is {}; use a smaller model "
        "or more --vocab-shards or --layer-shards",
        layer.name, size, INT_MAX);
  }

  // The weights of paired directions share a buffer, for batched products.
  Pool& pool = device.pool();
  Allocation weights = std::exchange(next_weights_, {});
  const auto is_here = [&](const LayerInfo& direction) {
    return plan.layers.at(direction.name) == std::vector{shard.position};
  };
  if (layer.kind == LayerKind::kEncoderReverse && layer.height == 0 && plan.kernels.paired &&
      !plan.kernels.cudnn && spec_.config.frozen.empty() && is_here(layer) &&
      is_here(*std::next(&layer))) {
    const Allocation both = pool.allocate(1, 2 * size, device.storage_type());
    weights = both.part(0, size);
    next_weights_ = both.part(size, size);
  }
  if (!weights.tensor()) weights = pool.allocate(1, size, device.storage_type());
  Bucket& bucket = buckets.emplace_back(Bucket{.layer = &layer,
                                               .position = shard.position,
                                               .weights = std::move(weights),
                                               .owned = spec_.route.owned(number, size)});
  if (!spec_.optimizer) return bucket;
  bucket.offloaded = plan.offloaded.contains(layer.name);
  Pool& owner = bucket.offloaded ? host->pool() : pool;
  if (device.storage_type() != DataType::kFloat32 || (bucket.offloaded && !frozen))
    bucket.master = owner.allocate(1, bucket.owned.size());
  if (frozen) return bucket;
  bucket.gradients = pool.allocate(1, size);
  bucket.slots.resize(spec_of(*spec_.optimizer).slots.size());
  for (Allocation& slot : bucket.slots) slot = owner.allocate(1, bucket.owned.size());
  return bucket;
}

void Replica::add_host_buffers() {
  std::vector<int64_t> largest(group.size());
  for (const Bucket& bucket : buckets) {
    if (!bucket.offloaded || !bucket.trained()) continue;
    largest[bucket.position] = std::max(largest[bucket.position], bucket.owned.size());
  }
  host_buffers.resize(group.size());
  for (size_t position = 0; position < group.size(); ++position) {
    const int64_t piece = std::min(largest[position], HostBuffers::kLargestPiece);
    if (piece == 0) continue;
    Device& device = *group[position];
    Pool& pool = host->pool();
    host_buffers[position] = {pool.allocate_pinned(device, 2 * piece),
                              pool.allocate_pinned(device, 2 * piece, device.storage_type()),
                              pool.allocate_pinned(device, 1)};
  }
}

WeightLayout Replica::layout_for(TensorUse use) const {
  using enum WeightLayout;
  const bool int8 = group.front()->spec().precision == Precision::kInt8;
  if (!spec_.plan.kernels.packed || use == TensorUse::kElements) return kPlain;
  if (use == TensorUse::kProduct) return int8 ? kPackedInt8 : kPacked;
  return int8 ? kInt8Rows : kPlain;
}

Parameter Replica::parameter_for(const Shard& shard, const TensorInfo& tensor, TensorUse use,
                                 Range cols) {
  const std::vector<Range> runs =
      runs_of(tensor, shard.layer, shard.part, spec_.config.hidden_size);
  const WeightLayout layout = layout_for(use);
  if (layout == WeightLayout::kPlain) {
    const Parameter all =
        std::ranges::find(tensors.at(tensor.name), runs, &TensorShard::runs)->parameter;
    return cols.empty() ? all : all.slice_cols(cols.begin, cols.size());
  }
  if (cols.empty()) cols = {0, tensor.shape[1]};
  const int64_t rows = total_size(runs) / tensor.shape[1];
  const Allocation memory =
      group.at(shard.position)
          ->pool()
          .allocate(1, divide_up(cpu::packed_bytes(layout, rows, cols.size()), sizeof(float)));
  const Tensor weight{.buffer = memory.tensor().buffer,
                      .rows = rows,
                      .cols = cols.size(),
                      .stride = cols.size(),
                      .layout = layout};
  packed.push_back({&tensor, runs, cols.begin, memory, weight});
  return {weight};
}

void Replica::add_shard(const Shard& shard) {
  const LayerInfo& layer = shard.layer;
  const Parameter for_library = add_buckets(shard);
  const char* name = layer.name.c_str();
  const auto parameter = [&](std::string_view wanted, Range cols = {}) {
    const TensorInfo* tensor = layer.find(wanted);
    return tensor ? parameter_for(shard, *tensor, tensor->use, cols) : Parameter{};
  };
  const auto add_table = [&](EmbeddingWeights& embedding) {
    target_table_ = layer.find("weight");  // The target's comes last, if it has its own.
    embedding.shards.push_back({parameter("weight"), shard.part});
  };
  const auto add_to = [&](std::vector<RecurrentWeights>& stack) {
    if (shard.part.begin == 0) {
      stack.push_back({.name = name,
                       .cell = cell_of(spec_.config.cell),
                       .reverse = layer.kind == LayerKind::kEncoderReverse,
                       .residual = layer.residual,
                       .normalized = layer.normalized});
    }
    stack.back().shards.push_back({.weight_ih = parameter("weight_ih"),
                                   .weight_hh = parameter("weight_hh"),
                                   .bias = parameter("bias"),
                                   .bias_hn = parameter("bias_hn"),
                                   .for_library = for_library,
                                   .units = shard.part});
  };
  const int64_t units = spec_.config.hidden_size;
  switch (layer.kind) {
    case LayerKind::kSourceEmbedding:
      return add_table(source_embedding);
    case LayerKind::kTargetEmbedding:
      return add_table(target_embedding);
    case LayerKind::kEncoderReverse:
      return add_to(encoder_reverse);
    case LayerKind::kEncoder:
      return add_to(encoder);
    case LayerKind::kDecoder:
      return add_to(decoder);
    case LayerKind::kAttention:
      attention = {.name = name,
                   .key = parameter("key.weight"),
                   .query = parameter("query.weight"),
                   .query_bias = parameter("query.bias"),
                   .score = parameter("score.weight")};
      return;
    case LayerKind::kOutput:
      output = {.name = name,
                .weights = {parameter("weight", {0, units}),
                            parameter("weight", {units, units + spec_.config.memory_size()})},
                .bias = parameter("bias")};
      return;
    case LayerKind::kSoftmax:
      softmax.name = name;
      const TensorInfo* weight = layer.find("weight");
      softmax.shards.push_back({.weight = parameter_for(shard, weight ? *weight : *target_table_,
                                                        TensorUse::kProduct, {}),
                                .bias = parameter("bias"),
                                .ids = shard.part});
  }
}

}  // namespace nmt
