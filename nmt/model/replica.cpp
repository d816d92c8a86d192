#include "nmt/model/replica.h"

#include <climits>
#include <utility>

#include "nmt/model/cell.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

constexpr int64_t kAligned = kAlignment / sizeof(float);  // elements

// A bucket that lies as the library wants its weights needs no repacking.
std::vector<int64_t> library_offsets(const LstmLibrary& library, const LayerInfo& layer) {
  const LstmRoom room = library.room({.steps = 2,
                                      .batch = 1,
                                      .inputs = layer.tensors[0].shape[1],
                                      .units = layer.tensors[1].shape[1]});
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

Replica::Replica(const ModelConfig& config, const Plan& plan, const Devices& devices, int replica,
                 int process, const Route& route, std::optional<Optimizer> optimizer)
    : index(replica),
      number(process * plan.replicas + replica),
      input_feeding(config.decoder == DecoderKind::kInputFeeding) {
  for (int position = 0; position < plan.group_size; ++position) {
    group.push_back(devices.at(replica * plan.group_size + position).get());
  }
  const Recipe recipe{config, plan, route, optimizer};
  for (const LayerInfo& layer : model_layers(config)) {
    if (layer.by_vocabulary()) {
      for (const auto& [device, source, target] : plan.shards)
        add_shard(recipe, layer, device,
                  layer.kind == LayerKind::kSourceEmbedding ? source : target);
      if (config.tying == Tying::kAll) target_embedding.shards = source_embedding.shards;
      continue;
    }
    const std::vector<int>& positions = plan.layers.at(layer.name);
    const std::vector<Range> units = shard_units(config.hidden_size, std::ssize(positions));
    for (size_t k = 0; k < units.size(); ++k) add_shard(recipe, layer, positions[k], units[k]);
  }
}

void Replica::add_shard(const Recipe& recipe, const LayerInfo& layer, int position, Range part) {
  const int64_t units = recipe.config.hidden_size;
  Parameter packed;
  for (const bool frozen : {false, true}) {
    std::vector<TensorInfo> held = layer.tensors;
    std::erase_if(held, [&](const TensorInfo& tensor) { return tensor.frozen != frozen; });
    if (held.empty()) continue;
    const bool for_library = recipe.plan.kernels.cudnn && layer.recurrent() &&
                             recipe.config.cell == CellKind::kLstm && part.size() == units &&
                             held.size() == layer.tensors.size();
    std::vector<int64_t> offsets{0};  // of each tensor, then of the end
    for (const TensorInfo& tensor : held)
      offsets.push_back(offsets.back() +
                        round_up(total_size(runs_of(tensor, layer, part, units)), kAligned));
    if (for_library) offsets = library_offsets(*group.at(position)->spec().lstm_library, layer);

    const Bucket& bucket = add_bucket(recipe, layer, position, frozen, offsets.back());
    const Parameter whole{bucket.weights.tensor(), bucket.gradients.tensor()};
    if (for_library) packed = whole;
    for (size_t t = 0; t < held.size(); ++t) {
      const std::vector<Range> runs = runs_of(held[t], layer, part, units);
      const int64_t count = total_size(runs);
      const int64_t cols = held[t].shape.size() == 2 ? held[t].shape[1] : count;
      const auto view = [&](const Tensor& flat) {
        return flat ? flat.slice_cols(offsets[t], count).reshape(count / cols, cols) : Tensor{};
      };
      tensors[held[t].name].push_back({&bucket, {view(whole.value), view(whole.gradient)}, runs});
    }
  }
  bind(recipe, layer, part, packed);
}

const Bucket& Replica::add_bucket(const Recipe& recipe, const LayerInfo& layer, int position,
                                  bool frozen, int64_t elements) {
  const auto& [config, plan, route, optimizer] = recipe;
  Device& device = *group.at(position);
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
  const std::vector here{position};
  if (layer.name == "encoder.0_reverse" && plan.kernels.paired && !plan.kernels.cudnn &&
      config.frozen.empty() && plan.layers.at(layer.name) == here &&
      plan.layers.at("encoder.0") == here) {
    const Allocation both = pool.allocate(1, 2 * size, device.storage_type());
    weights = both.part(0, size);
    next_weights_ = both.part(size, size);
  }
  if (!weights.tensor()) weights = pool.allocate(1, size, device.storage_type());
  Bucket& bucket = buckets.emplace_back(Bucket{.layer = layer.name,
                                               .position = position,
                                               .weights = std::move(weights),
                                               .owned = route.owned(number, size)});
  if (!optimizer) return bucket;
  if (device.storage_type() != DataType::kFloat32)
    bucket.master = pool.allocate(1, bucket.owned.size());
  if (frozen) return bucket;
  bucket.gradients = pool.allocate(1, size);
  bucket.slots.resize(spec_of(*optimizer).slots.size());
  for (Allocation& slot : bucket.slots) slot = pool.allocate(1, bucket.owned.size());
  return bucket;
}

void Replica::bind(const Recipe& recipe, const LayerInfo& layer, Range part,
                   const Parameter& packed) {
  const char* name = buckets.back().layer.c_str();
  const auto at = [&](size_t i) {
    return i < layer.tensors.size() ? tensors.at(layer.tensors[i].name).back().parameter
                                    : Parameter{};
  };
  const auto add_to = [&](std::vector<RecurrentWeights>& stack) {
    if (part.begin == 0) {
      stack.push_back({.name = name,
                       .cell = cell_of(recipe.config.cell),
                       .reverse = layer.kind == LayerKind::kEncoderReverse,
                       .residual = layer.residual});
    }
    stack.back().shards.push_back({at(0), at(1), at(2), at(3), packed, part});
  };
  switch (layer.kind) {
    case LayerKind::kSourceEmbedding:
      return source_embedding.shards.push_back({at(0), part});
    case LayerKind::kTargetEmbedding:
      return target_embedding.shards.push_back({at(0), part});
    case LayerKind::kEncoderReverse:
      return add_to(encoder_reverse);
    case LayerKind::kEncoder:
      return add_to(encoder);
    case LayerKind::kDecoder:
      return add_to(decoder);
    case LayerKind::kAttention:
      attention = {name, at(0), at(1), at(2), at(3)};
      return;
    case LayerKind::kOutput:
      output = {name, at(0), at(1)};
      return;
    case LayerKind::kSoftmax:
      softmax.name = name;
      const bool tied = layer.tensors.size() == 1;
      return softmax.shards.push_back(
          {tied ? target_embedding.shards[softmax.shards.size()].table : at(0), at(tied ? 0 : 1),
           part});
  }
}

}  // namespace nmt
