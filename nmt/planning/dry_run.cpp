#include "nmt/planning/dry_run.h"

#include <set>

#include "nmt/model/decoding.h"
#include "nmt/model/training_step.h"
#include "nmt/planning/kernels.h"
#include "placement/layout.h"
#include "src/base/context.h"
#include "src/exchange/trials.h"

namespace nmt {
namespace {

// The host records and schedules the next step while this one runs, and so can hold it up.
constexpr double kHostSecondsPerTask = 2e-6;

// A dry run measures what a plan would need; it is for its caller to compare that with the limits.
Devices unlimited(std::vector<DeviceSpec> specs, const Plan& plan) {
  specs = planned_devices(std::move(specs), plan);
  for (DeviceSpec& spec : specs) spec.memory_limit = INT64_MAX / 2;
  return dry_devices(specs);
}

// The host holds the running step, the next one, and what scheduling that takes.
constexpr int64_t kHostBytesPerTask = 3 * sizeof(Task) + 1024;

double tasks_in(const Schedule& step, const Omitted& omitted) {
  double tasks = 0;
  for (const Task& task : step.program.tasks()) tasks += omitted.times(task);
  return tasks;
}

int replicas_held(const Workload& workload, const Plan& plan, DryRun::Scope scope) {
  const bool independent =
      !workload.optimizer || (plan.all_reduce == AllReduce::kNccl && plan.offloaded.empty());
  return scope == DryRun::Scope::kQuick && independent ? 1 : plan.replicas;
}

// Sorting a batch's ids costs about as much as a task for every 32. The tasks of a program that
// outgrows the caches count double.
int64_t effort_of(const Program& program, BatchShape shape) {
  constexpr int64_t kCachedTasks = 10'000;
  const int64_t tasks = std::ssize(program.tasks());
  return tasks + std::max<int64_t>(tasks - kCachedTasks, 0) +
         int64_t{shape.sentences} * (shape.source_length + shape.target_length) / 32;
}

// The memory of some tasks if none were used twice, which no order of them can pass.
int64_t bytes_without_reuse(const Program& program, const Device& device, int micro_batch) {
  std::set<const Buffer*> used;
  for (const Task& task : program.tasks()) {
    if (task.traits.micro_batch != micro_batch) continue;
    for (const Access& access : task.accesses) used.insert(access.buffer);
  }
  int64_t bytes = 0;
  for (const Buffer& buffer : program.temporaries())
    bytes += buffer.device == &device && used.contains(&buffer) ? buffer.bytes : 0;
  return bytes;
}

// By layer: the temporaries that its forward pass makes and some backward pass uses.
std::map<std::string_view, int64_t> kept_for_backward(const Program& program) {
  std::map<const Buffer*, const TaskTraits*> makers;
  for (const Buffer& buffer : program.temporaries()) makers[&buffer];
  std::map<std::string_view, int64_t> bytes;
  for (const Task& task : program.tasks()) {
    for (const Access& access : task.accesses) {
      const auto maker = makers.find(access.buffer);
      if (maker == makers.end()) continue;
      if (!maker->second) maker->second = &task.traits;
      if (!task.traits.backward) continue;
      if (!maker->second->backward) bytes[maker->second->label] += access.buffer->bytes;
      makers.erase(maker);
    }
  }
  return bytes;
}

ParameterBytes parameter_bytes(const Workload& workload, const std::vector<DeviceSpec>& devices,
                               bool frozen) {
  constexpr int kFloat = sizeof(float);
  const auto weight = static_cast<int>(size_of(storage_type(devices.front().precision)));
  if (devices.front().precision == Precision::kInt8) return {.in_each_replica = 1};
  if (!workload.optimizer) return {.in_each_replica = weight};
  const int master = weight < kFloat ? kFloat : 0;
  if (frozen) return {weight, master};
  return {weight + kFloat,
          master + kFloat * static_cast<int>(spec_of(*workload.optimizer).slots.size())};
}

// Fills in each layer's parameters, activations, and time when a process's whole step runs on one
// device.
void profile(Workload workload, Problem& problem) {
  constexpr int64_t kLinearFrom = 1024;  // sentences; beyond so many, time just grows with them
  double most_tokens = tokens_in(workload.typical_batch);
  for (const BatchShape& shape : workload.worst_batches)
    most_tokens = std::max(most_tokens, tokens_in(shape));
  const int64_t share = divide_up(workload.typical_batch.sentences, workload.cluster.processes);
  workload.typical_batch.sentences = static_cast<int>(std::min(share, kLinearFrom));
  const double scale = static_cast<double>(share) / workload.typical_batch.sentences;
  workload.cluster = {};
  // In many shards if need be, since a block of parameters has a largest size.
  constexpr int64_t kMostInBucket = 2'000'000'000;
  Plan plan{.kernels = problem.kernels};
  const int64_t rows = std::max(workload.model.source_vocab_size, workload.model.target_vocab_size);
  const int64_t shards = divide_up(rows * (workload.model.embedding_size + 1), kMostInBucket);
  for (int64_t k = 0; k < shards; ++k) {
    plan.shards.push_back({0, Range{0, workload.model.source_vocab_size}.part(k, shards),
                           Range{0, workload.model.target_vocab_size}.part(k, shards)});
  }
  std::vector<LayerInfo> layers;
  for (int member = 0; const ModelConfig& model : workload.models())
    std::ranges::move(model_layers(model, member++), std::back_inserter(layers));
  for (const LayerInfo& layer : layers) {
    problem.layer_names.push_back(layer.name);
    if (layer.kind == LayerKind::kSoftmax) problem.vocabulary.name = layer.name;
    Load& load =
        layer.by_vocabulary() ? problem.vocabulary : problem.layers.emplace_back(Load{layer.name});
    for (const TensorInfo& tensor : layer.tensors) {
      load.parameters += tensor.size();
      load.frozen += tensor.frozen ? tensor.size() : 0;
    }
    if (layer.recurrent()) load.units = static_cast<int>(layer.find("weight_hh")->shape[1]);
    if (layer.by_vocabulary()) continue;
    plan.layers[layer.name].resize(
        layer.recurrent()
            ? std::min<int64_t>(divide_up(load.parameters, kMostInBucket), kFewDevices)
            : 1);
  }

  DryRun run(workload, problem.devices, plan, DryRun::Scope::kQuick);
  const Schedule& step = run.typical_step();
  std::map<std::string_view, double> seconds;
  for (size_t i = 0; i < step.predicted.size(); ++i) {
    seconds[step.program.tasks()[i].traits.label] +=
        step.predicted[i].end - step.predicted[i].start;
  }
  const double update_rate =
      seconds["update"] / static_cast<double>(parameter_count(workload.model));
  const auto update_seconds = [&](const Load& load) {
    return update_rate * static_cast<double>(load.parameters);
  };
  std::map<std::string_view, int64_t> kept = kept_for_backward(step.program);
  for (Load& layer : problem.layers) {
    layer.seconds = scale * seconds[layer.name] + update_seconds(layer);
    layer.activation_bytes = std::llround(static_cast<double>(kept[layer.name]) * most_tokens /
                                          tokens_in(workload.typical_batch) / problem.sentences);
  }
  problem.vocabulary.seconds =
      scale * seconds[problem.vocabulary.name] + update_seconds(problem.vocabulary);
}

}  // namespace

Batch random_batch(const ModelConfig& model, BatchShape shape) {
  const auto sentence = [](uint64_t key, int length, int vocabulary) {
    Ids ids(length, kEndId);
    for (int t = 0; t + 1 < length; ++t)
      ids[t] = static_cast<int32_t>(derive_key(key, t) % vocabulary);
    return ids;
  };
  Batch batch(shape.sentences);
  for (int i = 0; i < shape.sentences; ++i) {
    batch[i] = {sentence(derive_key(0, i), shape.source_length, model.source_vocab_size),
                sentence(derive_key(1, i), shape.target_length, model.target_vocab_size)};
  }
  return batch;
}

double tokens_in(const BatchShape& shape) {
  return 1.0 * shape.sentences * (shape.source_length + shape.target_length);
}

std::vector<DeviceSpec> planned_devices(std::vector<DeviceSpec> specs, const Plan& plan) {
  specs.resize(plan.devices_used());
  if (!plan.offloaded.empty()) specs.push_back(host_of(specs));
  return specs;
}

Exchanges open_exchanges(const Workload& workload, const Plan& plan, const Devices& devices) {
  Exchanges exchanges;
  if (!workload.optimizer) return exchanges;
  std::vector<DeviceSpec> specs;
  for (const auto& device : devices) specs.push_back(device->spec());
  const Route route = route_of(plan, specs, workload.cluster);
  for (int position = 0; position < plan.group_size; ++position) {
    std::vector<Device*> members;
    for (int i = position; i < plan.devices_used(); i += plan.group_size)
      members.push_back(devices[i].get());
    try {
      exchanges.emplace_back(route, members, workload.cluster);
    } catch (const Error&) {
      exchanges.clear();  // Unwinding would abandon the earlier ones, and the job may go on.
      throw;
    }
  }
  return exchanges;
}

Ensemble allocate_models(const Workload& workload, const Plan& plan, const Devices& devices,
                         const Exchanges& exchanges, int held_replicas) {
  const Route route = exchanges.empty() ? Route{} : exchanges.front().route();
  Ensemble models;
  for (int member = 0; const ModelConfig& config : workload.models()) {
    models.emplace_back(
        ModelSpec{config, plan, workload.optimizer, route, workload.cluster.process, member++},
        devices, held_replicas);
  }
  return models;
}

double uncorrected_seconds(const Schedule& step) {
  return std::max(duration(step.predicted),
                  kHostSecondsPerTask * static_cast<double>(step.order.size()));
}

DryRun::DryRun(const Workload& workload, const std::vector<DeviceSpec>& devices, const Plan& plan,
               Scope scope)
    : workload_(workload),
      scope_(scope),
      devices_(unlimited(devices, plan)),
      exchanges_(open_exchanges(workload, plan, devices_)),
      models_(allocate_models(workload, plan, devices_, exchanges_,
                              replicas_held(workload, plan, scope))) {
  Context::current().count_dry_run();
}

// The first process's share of a batch is the largest, and so is its first replica's.
BatchShape DryRun::held_share(BatchShape shape) const {
  const int64_t share = divide_up(shape.sentences, model_.plan().processes);
  shape.sentences =
      static_cast<int>(divide_up(share * std::ssize(model_.replicas()), model_.plan().replicas));
  return shape;
}

// Without an optimiser, or without micro-batches, it only scores.
Program DryRun::record_step(BatchShape held, int micro_batches, bool overlap) {
  const Batch batch = random_batch(workload_.model, held);
  Program program;
  if (workload_.optimizer && micro_batches > 0) {
    record_training_step(program, model_, exchanges_,
                         {.batch = batch,
                          .micro_batches = micro_batches,
                          .sampler = workload_.sampler.get(),
                          .overlap = overlap});
  } else {
    for (const Model& model : models_) record_scoring(program, model, batch);
  }
  tasks_scheduled_ += effort_of(program, held);
  return program;
}

std::pair<Schedule, Omitted> DryRun::schedule_step(BatchShape shape) {
  constexpr int kFewMicroBatches = 8;
  constexpr int64_t kMostEffort = 100'000;  // about 100 MB
  const Plan& plan = model_.plan();
  const BatchShape held = held_share(shape);
  const auto replicas = static_cast<int>(model_.replicas().size());
  const int64_t share = divide_up(held.sentences, replicas);
  const auto count = static_cast<int>(std::min<int64_t>(plan.micro_batches, share));
  const int window = micro_batches_in_flight(plan.group_size, plan.overlap);
  const int recorded = plan.overlap ? 2 * window + 1 : 2;
  if (count > std::max(recorded, plan.overlap ? kFewMicroBatches : 0)) {
    BatchShape part = held;
    part.sentences = static_cast<int>(divide_up(share, count)) * recorded * replicas;
    Program program = record_step(part, recorded, plan.overlap);
    if (scope_ == Scope::kQuick || effort_of(program, part) * count / recorded > kMostEffort) {
      Schedule step(std::move(program));
      std::vector<double> ends(recorded + 1);
      for (size_t i = 0; i < step.predicted.size(); ++i) {
        double& end = ends[step.program.tasks()[i].traits.micro_batch];
        end = std::max(end, step.predicted[i].end);
      }
      const double period = (ends[2 * window - 1] - ends[window - 1]) / window;
      return {std::move(step), Omitted{window, count - recorded, (count - recorded) * period}};
    }
  }
  return {Schedule(record_step(held, plan.micro_batches, plan.overlap)), Omitted()};
}

const Schedule& DryRun::typical_step() {
  if (!typical_) std::tie(typical_, omitted_) = schedule_step(workload_.typical_batch);
  return *typical_;
}

double DryRun::step_seconds() {
  const Schedule& step = typical_step();
  double tasks = tasks_in(step, omitted_);
  tasks *= model_.plan().replicas / static_cast<double>(model_.replicas().size());
  return std::max(duration(step.predicted) + omitted_.seconds, kHostSecondsPerTask * tasks) *
         device(0).spec().speeds.correction;
}

std::vector<int64_t> DryRun::peak_bytes() {
  std::vector<int64_t> peaks(model_.plan().devices_used());
  const auto cover = [&](const auto& bytes_on) {
    for (int i = 0; i < std::ssize(peaks); ++i) {
      peaks[i] = std::max(peaks[i], device(i).pool().allocated() + bytes_on(device(i)));
    }
  };
  const auto cover_step = [&](const Schedule& step) {
    cover([&](const Device& device) { return step.workspace_bytes(device); });
  };
  double most_tasks = 0;
  if (workload_.optimizer) {
    cover_step(typical_step());
    most_tasks = tasks_in(typical_step(), omitted_);
  }
  for (const Exchange& exchange : exchanges_) {
    Program trial;
    record_trial(trial, exchange);
    cover_step(Schedule(std::move(trial)));
  }
  const auto one_each = static_cast<int>(model_.replicas().size());
  // How tightly temporaries pack depends on a batch's lengths and ids, and on the devices' speeds.
  // So that a run always finishes, it has room for one sentence at a time however they pack.
  const auto cover_any_order = [&](const Program& program, int micro_batch) {
    cover([&](const Device& device) { return bytes_without_reuse(program, device, micro_batch); });
  };
  BatchShape longest{.sentences = 2 * one_each};
  for (const BatchShape& shape : workload_.worst_batches) {
    const auto [step, omitted] = schedule_step(shape);
    cover_step(step);
    most_tasks = std::max(most_tasks, tasks_in(step, omitted));
    longest.source_length = std::max(longest.source_length, shape.source_length);
    longest.target_length = std::max(longest.target_length, shape.target_length);
  }
  if (!workload_.worst_batches.empty()) {
    Program one_by_one = record_step(longest, 2, /*overlap=*/false);
    cover_any_order(one_by_one, 0);
    cover_any_order(one_by_one, 1);
    cover_step(Schedule(std::move(one_by_one)));
  }
  if (workload_.longest_source > 0) {
    cover_any_order(
        record_step({one_each, workload_.longest_source, workload_.longest_target}, 0, false), 0);
    const std::vector<int64_t> decoding = decoding_bytes(
        models_, one_each, workload_.longest_source,
        std::max(workload_.longest_target, workload_.longest_output), workload_.beam_size);
    cover([&](const Device& device) { return decoding[device.index()]; });
  }
  // Recorded steps lie in the same memory as CPU devices, though in no pool and under no cap.
  const int64_t recorded = std::llround(most_tasks) * kHostBytesPerTask / held_devices();
  for (int i = 0; i < std::ssize(peaks); ++i) {
    const DeviceSpec& spec = device(i).spec();
    if (!spec.is_gpu() && peaks[i] + recorded > spec.memory_available) peaks[i] += recorded;
  }
  return peaks;
}

int64_t DryRun::host_bytes() {
  Device* host = model_.replicas().front().host;
  return host ? host->pool().allocated() + typical_step().workspace_bytes(*host) : 0;
}

int64_t DryRun::recorded_bytes() {
  const Schedule& step = typical_step();
  return std::llround(tasks_in(step, omitted_)) * kHostBytesPerTask;
}

Problem make_problem(const Workload& workload, const std::vector<DeviceSpec>& devices) {
  Problem problem{
      .devices = devices,
      .cluster = workload.cluster,
      .all_reduce = workload.all_reduce,
      .kernels = plain_kernels(workload, devices),
      .source_vocabulary = workload.model.source_vocab_size,
      .target_vocabulary = workload.model.target_vocab_size,
      .joint_vocabulary = workload.model.tying == Tying::kAll,
      .sentences = workload.typical_batch.sentences,
      .steps = std::max(workload.typical_batch.source_length, workload.typical_batch.target_length),
      .longest = workload.longest_sentence(),
      .training = workload.optimizer.has_value(),
      .parameter_bytes = parameter_bytes(workload, devices, /*frozen=*/false),
      .frozen_bytes = parameter_bytes(workload, devices, /*frozen=*/true)};
  for (const BatchShape& shape : workload.worst_batches)
    problem.sentences = std::max(problem.sentences, shape.sentences);
  profile(workload, problem);

  // The planner asks for the memory of a plan straight after its time, and then no more of it.
  struct Latest {
    std::optional<DryRun> run;
    int64_t earlier_tasks = 0;

    int64_t tasks() const { return earlier_tasks + (run ? run->tasks_scheduled() : 0); }
    void forget() {
      earlier_tasks = tasks();
      run.reset();
    }
  };
  const auto latest = std::make_shared<Latest>();
  const auto run_of = [latest, &workload, devices](const Plan& plan) -> DryRun& {
    if (!latest->run || latest->run->models().front().plan() != plan) {
      latest->forget();
      latest->run.emplace(workload, devices, plan, DryRun::Scope::kQuick);
    }
    return *latest->run;
  };
  problem.step_seconds = [run_of](const Plan& plan) -> double {
    try {
      return run_of(plan).step_seconds();
    } catch (const OutOfMemory&) {
      return INFINITY;
    }
  };
  problem.peak_bytes = [run_of, latest](const Plan& plan) {
    try {
      std::vector<int64_t> peaks = run_of(plan).peak_bytes();
      latest->forget();
      return peaks;
    } catch (const OutOfMemory&) {
      return std::vector(plan.devices_used(), kTooLargeBytes);
    }
  };
  problem.effort_spent = [latest] { return latest->tasks(); };
  return problem;
}

}  // namespace nmt
