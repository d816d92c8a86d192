#include "nmt/engine/engine.h"

#include <numeric>

#include "nmt/planning/dry_run.h"
#include "nmt/planning/refusal.h"
#include "src/backends/selection.h"
#include "src/base/errors.h"
#include "src/base/log.h"
#include "src/base/units.h"
#include "src/cpu/products/int8.h"
#include "src/device/float16.h"
#include "src/exchange/trials.h"

namespace nmt {
namespace {

// A stream starts its device's LSTM library, if it has one.
Devices open_planned_devices(const Placement& placement) {
  std::vector<DeviceSpec> specs = planned_devices(placement.devices, placement.plan);
  for (DeviceSpec& spec : specs) {
    if (!placement.plan.kernels.cudnn) spec.lstm_library.reset();
  }
  return open_devices(specs);
}

// The sum over a sentence's tokens of the logarithm of the models' mean probability. Each model has
// its negative logarithms.
double mean_log_probability(const std::vector<std::vector<std::vector<double>>>& models,
                            size_t sentence) {
  double total = 0;
  for (size_t t = 0; t < models.front()[sentence].size(); ++t) {
    double least = INFINITY;
    for (const auto& losses : models) least = std::min(losses[sentence][t], least);
    double sum = 0;
    for (const auto& losses : models) sum += std::exp(least - losses[sentence][t]);
    total += std::log(sum / static_cast<double>(models.size())) - least;
  }
  return total;
}

// A tied softmax weight is made from its table's bytes, which are all that an int8 export has.
void round_as_table(std::span<float> rows, int64_t width) {
  std::vector<int8_t> bytes(width);
  for (; !rows.empty(); rows = rows.subspan(width)) {
    const float magnitude =
        cpu::round_to_int8(rows.first(width), cpu::kLargestInt8Input, bytes.data());
    for (int64_t i = 0; i < width; ++i)
      rows[i] = cpu::widened(bytes[i], cpu::kLargestInt8Input, magnitude);
  }
}

}  // namespace

int64_t graph_bytes(const Placement& placement) {
  int64_t bytes = 512 * kMiB;
  for (int i = 0; i < placement.plan.devices_used(); ++i) {
    DeviceSpec uncapped = placement.devices[i];
    uncapped.memory_limit = INT64_MAX;
    bytes = std::min(bytes,
                     usable_bytes(uncapped, placement.plan.all_reduce) - placement.peak_bytes[i]);
  }
  return std::max<int64_t>(bytes, 0);
}

Engine::Engine(Placement placement, bool allow_growth)
    : placement_(std::move(placement)),
      devices_(open_planned_devices(placement_)),
      exchanges_(open_usable_exchanges()),
      models_(allocate_models(placement_.workload, placement_.plan, devices_, exchanges_,
                              placement_.plan.replicas)),
      reserves_(placement_.plan.kernels.graphs || !allow_growth) {
  for (const Exchange& exchange : exchanges_) try_exchange(exchange, executor_);
  if (devices_.front()->spec().precision == Precision::kFp16) loss_scale_.emplace();
  Program program;
  for (const Model& model : models_) model.record_zeroing(program);
  executor_.run(std::move(program));
  reset_workspaces();
  if (placement_.plan.kernels.graphs)
    executor_.allow_graphs(devices_.front()->backend(), graph_bytes(placement_));
  if (reserves_) reserve_planned_memory();
}

Exchanges Engine::open_usable_exchanges() try {
  return open_exchanges(placement_.workload, placement_.plan, devices_);
} catch (const Error& error) {
  if (placement_.plan.all_reduce != AllReduce::kNccl) throw;
  const Cluster cluster = placement_.workload.cluster;
  if (cluster.process == 0) {
    warn("NCCL cannot be used, so --all-reduce {} takes its place: {}",
         all_reduce_name(all_reduce_without_nccl(cluster)), error.what());
  }
  placement_ = without_nccl(placement_);
  return open_usable_exchanges();
}

void Engine::reserve_planned_memory() {
  Program claim;
  for (const auto& device : devices_) {
    const int64_t rows = spare_bytes(*device) / kAlignment;
    device->pool().reserve(rows * kAlignment);
    // Writing to it makes the system hand over the pages.
    claim.zeros(*device, rows, kAlignment / sizeof(float));
  }
  executor_.run(std::move(claim));
}

void Engine::make_room(const Workload& needed) {
  Workload workload = placement_.workload;
  bool grows = false;
  for (const auto size : {&Workload::longest_source, &Workload::longest_target,
                          &Workload::longest_output, &Workload::beam_size}) {
    grows |= needed.*size > workload.*size;
    workload.*size = std::max(workload.*size, needed.*size);
  }
  if (!grows) return;
  Placement larger = dry_run(workload, placement_.devices, placement_.plan);
  if (!fits(larger)) {
    throw OutOfMemory(
        "this call does not fit beside the loaded model: {}. Ask for a narrower beam or shorter "
        "sentences, or make a Translator with this call's options, so that it plans for them",
        describe_overflow(larger));
  }
  placement_ = std::move(larger);
  if (reserves_) reserve_planned_memory();
}

void Engine::reset_workspaces() {
  for (const auto& device : devices_) device->pool().release_workspace();
}

void Engine::initialize(uint64_t seed) {
  Program program;
  model().record_initialization(program, seed);
  executor_.run(std::move(program));
}

void Engine::read(const std::string& name, ParameterState state, int64_t first,
                  std::span<float> values) {
  Program program;
  std::vector<std::pair<Model::Slice, std::span<const std::byte>>> rounded;
  for (const auto& slice : model().locate(name, state, {first, first + std::ssize(values)})) {
    if (slice.is_copy) continue;
    if (slice.memory.type == DataType::kFloat32) {
      program.add(Download{&values[slice.elements.begin - first], slice.memory});
    } else {
      rounded.emplace_back(slice, program.download<std::byte>(slice.memory));
    }
  }
  const Schedule done = executor_.run(std::move(program));
  for (const auto& [slice, bytes] : rounded)
    std::ranges::copy(from_storage(bytes, slice.memory.type),
                      &values[slice.elements.begin - first]);
}

void Engine::write(const std::string& name, ParameterState state, int64_t first,
                   std::span<const float> values) {
  write(model(), name, state, first, values);
}

void Engine::write(const Model& model, const std::string& name, ParameterState state, int64_t first,
                   std::span<const float> values) {
  Program program;
  std::vector<std::byte> rounded;
  for (const auto& slice : model.locate(name, state, {first, first + std::ssize(values)})) {
    const DataType type = slice.memory.type;
    if (type != DataType::kFloat32 && rounded.empty()) rounded = to_storage(values, type);
    const std::byte* start =
        type == DataType::kFloat32 ? std::as_bytes(values).data() : rounded.data();
    program.add(Upload{slice.memory, start + (slice.elements.begin - first) * size_of(type)});
  }
  executor_.run(std::move(program));
}

void Engine::load(size_t member, const ReadWeights& read) {
  constexpr int64_t kSlice = 1 << 20;  // elements
  const Model& model = models_.at(member);
  std::vector<float> values;
  for (const TensorInfo& tensor : model_tensors(model.config())) {
    if (!model.replicas().front().tensors.contains(tensor.name)) continue;
    for (int64_t first = 0; first < tensor.size(); first += kSlice) {
      values.resize(std::min(kSlice, tensor.size() - first));
      read(tensor.name, first, values);
      write(model, tensor.name, ParameterState::kWeights, first, values);
    }
  }
  for (const Replica& replica : model.replicas()) {
    for (const PackedShard& shard : replica.packed) load(shard, read);
  }
}

void Engine::load(const PackedShard& shard, const ReadWeights& read) {
  const int64_t width = shard.tensor->shape[1];
  std::vector<float> values(std::min(PackWeight::kRows, shard.weight.rows) * width);
  for (int64_t row = 0; row < shard.weight.rows; row += PackWeight::kRows) {
    const PackWeight op{shard.weight, row, &values[shard.first_col], width};
    const Range block{row * width, op.rows().end * width};  // of the shard's elements
    for (int64_t start = 0; const Range run : shard.runs) {
      const Range held = block.intersect({start, start + run.size()});
      if (!held.empty()) {
        read(shard.tensor->name, run.begin + held.begin - start,
             std::span(values).subspan(held.begin - block.begin, held.size()));
      }
      start += run.size();
    }
    if (shard.weight.layout == WeightLayout::kPackedInt8 && shard.tensor->use == TensorUse::kLookup)
      round_as_table(values, width);
    Program program;
    program.add(op);
    executor_.run(std::move(program));
  }
}

PreparedStep Engine::prepare(const Batch& batch, const StepSettings& settings, BatchPlace place) {
  PreparedStep step{batch, settings, place};
  record(step);
  return step;
}

void Engine::record(PreparedStep& step) {
  step.loss_scale = loss_factor();
  StepInputs inputs{step.batch,
                    step.place,
                    step.settings,
                    placement_.plan.micro_batches,
                    placement_.workload.sampler.get(),
                    step.loss_scale,
                    placement_.plan.overlap};
  const auto fits = [&] {
    Program program;
    step.outputs = record_training_step(program, model(), exchanges_, inputs);
    step.schedule = std::make_unique<Schedule>(executor_.schedule(std::move(program)));
    return within_plan(*step.schedule);
  };
  if (fits()) return;

  // A batch smaller than the planned one can still pack its temporaries less tightly. Taking one
  // micro-batch at a time, and then smaller ones, keeps the promise about memory, and changes the
  // result by rounding alone.
  inputs.overlap = false;
  const int64_t share = divide_up(std::ssize(step.batch), placement_.plan.replicas);
  while (!fits() && inputs.micro_batches < share) inputs.micro_batches *= 2;
}

void Engine::start(PreparedStep& step, bool timed) {
  if (step.loss_scale != loss_factor()) record(step);
  step.timed = timed;
  if (timed) executor_.launch(*step.schedule, timed);
  step.replayed = !timed && executor_.replay(*step.schedule);
}

StepResult Engine::collect(const PreparedStep& step) {
  StepResult result{.source_tokens = step.outputs.source_tokens,
                    .target_tokens = step.outputs.target_tokens,
                    .replayed = step.replayed,
                    .timeline = executor_.finish()};
  for (const std::vector<double>& losses : step.outputs.losses.by_token(kSmoothedLoss))
    result.loss_sum += std::accumulate(losses.begin(), losses.end(), 0.0);
  result.gradient_norm = std::sqrt(step.outputs.squared_gradient_norm.front()) / step.loss_scale;
  return result;
}

// An overflow changes no weight, so its batch can simply be taken again.
StepResult Engine::finish(PreparedStep& step) {
  StepResult result = collect(step);
  if (!loss_scale_) return result;
  const LossScale before = *loss_scale_;
  for (int overflows = 1; !std::isfinite(result.gradient_norm) && loss_scale_->lower();
       ++overflows) {
    start(step, step.timed);
    result = collect(step);
    result.overflows = overflows;
  }
  if (std::isfinite(result.gradient_norm)) {
    loss_scale_->count_finite_step();
  } else {  // No scale helps, so the scale was not at fault.
    loss_scale_ = before;
    result.overflows = 0;
  }
  return result;
}

std::vector<double> Engine::score(const Batch& batch) {
  std::vector<double> scores;
  for (size_t at_once = batch.size(); scores.size() < batch.size();) {
    const size_t count = std::min(at_once, batch.size() - scores.size());
    Program program;
    std::vector<TokenLosses> losses;
    for (const Model& model : models_)
      losses.push_back(
          record_scoring(program, model, std::span(batch).subspan(scores.size(), count)));
    Schedule schedule(std::move(program));
    if (count > 1 && !within_plan(schedule)) {
      at_once = count / 2;
      continue;
    }
    executor_.launch(schedule);
    executor_.finish();
    std::vector<std::vector<std::vector<double>>> terms;
    terms.reserve(losses.size());
    for (const TokenLosses& own : losses) terms.push_back(own.by_token(kNegativeLogLikelihood));
    for (size_t i = 0; i < count; ++i) scores.push_back(mean_log_probability(terms, i));
  }
  return scores;
}

std::string Engine::describe_load(const PreparedStep& step, const StepResult& result) const {
  std::string text;
  for (const auto& device : devices_) {
    text += fmt::format("{}{} {:.0f}% busy, {}", text.empty() ? "" : "; ", device->name(),
                        100 * busy_share(step.schedule->program, result.timeline, *device),
                        format_bytes(device->pool().peak()));
  }
  return text;
}

int64_t Engine::spare_bytes(Device& device) const {
  return placement_.peak_of(device) - device.pool().allocated();
}

bool Engine::within_plan(const Schedule& schedule) const {
  return std::all_of(devices_.begin(), devices_.end(), [&](const auto& device) {
    return schedule.workspace_bytes(*device) <= spare_bytes(*device);
  });
}

}  // namespace nmt
