#include "nmt/engine/engine.h"

#include <numeric>

#include "src/backends/selection.h"
#include "src/base/errors.h"
#include "src/base/units.h"
#include "src/device/float16.h"
#include "src/exchange/trials.h"

namespace nmt {
namespace {

// A stream starts its device's LSTM library, if it has one.
Devices open_planned_devices(const Placement& placement) {
  std::vector<DeviceSpec> specs = placement.devices;
  specs.resize(placement.plan.devices_used());
  for (DeviceSpec& spec : specs) {
    if (!placement.plan.kernels.cudnn) spec.lstm_library.reset();
  }
  return open_devices(specs);
}

// The views of weights that the forward pass multiplies by, by device index.
std::map<int, std::vector<Tensor>> product_weights(const Model& model) {
  Program program;
  record_scoring(program, model, Batch(model.replicas().size(), {{kEndId}, {kEndId}}));
  std::map<int, std::vector<Tensor>> weights;
  for (const Task& task : program.tasks()) {
    std::visit(
        [&own = weights[task.device->index()]]<class Op>(const Op& op) {
          if constexpr (std::is_same_v<Op, Matmul>) own.push_back(op.right);
          if constexpr (Unrolled<Op>) own.push_back(op.weight_hh);
        },
        task.operation);
  }
  return weights;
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

Engine::Engine(Placement placement, bool allow_growth, double stall_seconds)
    : placement_(std::move(placement)),
      devices_(open_planned_devices(placement_)),
      model_(placement_.workload.model, placement_.plan, devices_, placement_.workload.optimizer,
             placement_.plan.replicas, placement_.workload.cluster),
      executor_(stall_seconds) {
  if (model_.plan() != placement_.plan) placement_ = without_nccl(placement_, model_.plan());
  for (const Exchange& exchange : model_.exchanges()) try_exchange(exchange, executor_);
  if (devices_.front()->spec().precision == Precision::kFp16) loss_scale_.emplace();
  Program program;
  model_.record_zeroing(program);
  executor_.run(std::move(program));
  reset_workspaces();
  const bool graphs = placement_.plan.kernels.graphs;
  if (graphs) executor_.allow_graphs(devices_.front()->backend(), graph_bytes(placement_));
  if (graphs || !allow_growth) reserve_planned_memory();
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

void Engine::pack_weights() {
  reset_workspaces();
  const auto allocator = [this](Device& device, bool required) {
    return [this, &pool = device.pool(), &peak = placement_.peak_bytes[device.index()],
            required](int64_t bytes) -> std::byte* {
      if (peak + bytes > pool.limit() && !required) return nullptr;
      peak = std::min(peak + bytes, pool.limit());
      packed_weights_.push_back(pool.allocate(1, divide_up(bytes, sizeof(float))));
      return packed_weights_.back().tensor().buffer->address;
    };
  };
  for (const auto& [index, weights] : product_weights(model_)) {
    Device& device = *devices_[index];
    device.backend().pack_weights(weights,
                                  allocator(device, device.spec().precision == Precision::kInt8));
  }
}

void Engine::reset_workspaces() {
  for (const auto& device : devices_) device->pool().release_workspace();
}

void Engine::initialize(uint64_t seed) {
  Program program;
  model_.record_initialization(program, seed);
  executor_.run(std::move(program));
}

void Engine::read(const std::string& name, ParameterState state, int64_t first,
                  std::span<float> values) {
  Program program;
  std::vector<std::pair<Model::Slice, std::span<const std::byte>>> rounded;
  for (const auto& slice : model_.locate(name, state, {first, first + std::ssize(values)})) {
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
  Program program;
  std::vector<std::byte> rounded;
  for (const auto& slice : model_.locate(name, state, {first, first + std::ssize(values)})) {
    const DataType type = slice.memory.type;
    if (type != DataType::kFloat32 && rounded.empty()) rounded = to_storage(values, type);
    const std::byte* start =
        type == DataType::kFloat32 ? std::as_bytes(values).data() : rounded.data();
    program.add(Upload{slice.memory, start + (slice.elements.begin - first) * size_of(type)});
  }
  executor_.run(std::move(program));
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
    step.outputs = record_training_step(program, model_, inputs);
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
  for (const std::vector<double>& terms : score_tokens(batch))
    scores.push_back(std::accumulate(terms.begin(), terms.end(), 0.0));
  return scores;
}

std::vector<std::vector<double>> Engine::score_tokens(const Batch& batch) {
  std::vector<std::vector<double>> scores;
  for (size_t at_once = batch.size(); scores.size() < batch.size();) {
    const size_t count = std::min(at_once, batch.size() - scores.size());
    Program program;
    const TokenLosses losses =
        record_scoring(program, model_, std::span(batch).subspan(scores.size(), count));
    Schedule schedule(std::move(program));
    if (count > 1 && !within_plan(schedule)) {
      at_once = count / 2;
      continue;
    }
    executor_.launch(schedule);
    executor_.finish();
    for (std::vector<double>& terms : losses.by_token(kNegativeLogLikelihood)) {
      std::ranges::transform(terms, terms.begin(), std::negate());
      scores.push_back(std::move(terms));
    }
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
  return placement_.peak_bytes[device.index()] - device.pool().allocated();
}

bool Engine::within_plan(const Schedule& schedule) const {
  return std::all_of(devices_.begin(), devices_.end(), [&](const auto& device) {
    return schedule.workspace_bytes(*device) <= spare_bytes(*device);
  });
}

}  // namespace nmt
