#include "nmt/trainer.h"

#include <fmt/ranges.h>

#include "nmt/config/settings.h"
#include "nmt/distributed/process_group.h"
#include "nmt/planning/advice.h"
#include "nmt/planning/calibration.h"
#include "nmt/training/starting_point.h"
#include "nmt/training/training_loop.h"
#include "placement/trace.h"
#include "src/backends/selection.h"
#include "src/base/log.h"
#include "src/base/overwrite.h"
#include "src/base/units.h"
#include "src/cpu/threads/instructions.h"

namespace nmt {
namespace {

// Before anything is written.
void check_outputs(const TrainConfig& config) {
  check_run_folder(*config.output_dir, config.plan.value_or(""));
  if (config.trace && is_same_path(*config.trace, *config.output_dir / kPlanFile)) {
    throw InputError("--trace {} would overwrite the run's plan; name another file",
                     config.trace->string());
  }
}

Run load_run(StartingPoint& start, bool dry_run) {
  TrainingData data = start.load_data(dry_run);
  const TrainConfig& config = start.config();
  const RunState state = start.state(data);
  const SavedModel* saved = start.model();
  const Tokenizer& tokenizer = data.tokenizer;
  ModelInfo model{
      .config = saved ? saved->info().config : model_config(config, 0, 0, tokenizer.is_joint()),
      .tokenizer = tokenizer,
      .decoding = resolve<DecodeConfig>(state.config),
      .lengths = data.lengths(),
      .profile = start.profile()};
  model.config.source_vocab_size = tokenizer.size(Side::kSource);
  model.config.target_vocab_size = tokenizer.size(Side::kTarget);
  if (saved) model.lengths.add(saved->info().lengths);
  model.config.frozen = config.freeze.value_or(std::vector<std::string>());
  if (data.validation.pairs.empty()) {
    inform("note: without validation files or --valid-size there will be no best checkpoint");
  }
  return {config, std::move(data), model, state};
}

PlanRequest request_for(const StartingPoint& start, const Run& run, const Batcher& batcher,
                        bool dry_run) {
  PlanRequest request = plan_request(run.config);
  request.advice.course = course_of(run, batcher);
  request.advice.model_is_fixed = start.model() != nullptr;
  request.advice.for_report = dry_run;
  return request;
}

Workload workload_in(const ProcessGroup& group, const Run& run, const Batcher& batcher) {
  Workload workload = training_workload(run, batcher);
  workload.cluster =
      *run.config.hosts > 1 ? described_cluster(run.config) : group.membership.cluster;
  return workload;
}

// On the devices that are present.
Placement place_run(const StartingPoint& start, const Run& run, const Batcher& batcher,
                    const ProcessGroup& group, bool dry_run) {
  const TrainConfig& config = run.config;
  PlanRequest request = request_for(start, run, batcher, dry_run);
  const Path previous = *config.output_dir / kPlanFile;
  if (start.checkpoint() && std::filesystem::exists(previous)) request.previous = previous;
  std::vector<DeviceSpec> devices = group.find_devices();
  // Speeds matter only for a choice among devices, or for a prediction.
  devices = calibrated(devices,
                       devices.size() > 1 || dry_run ? Measure::kIfUnknownOrSlow : Measure::kNever);
  if (!dry_run) request.trial = std::bind_front(&ProcessGroup::try_placement, &group);
  Placement placement = place(workload_in(group, run, batcher), devices, request);
  // A continued run may have kept older speeds.
  for (size_t i = 0; dry_run && i < devices.size(); ++i)
    placement.devices[i].speeds = devices[i].speeds;
  if (*config.precision == "auto" && cpu::instructions().bf16) suggest_bf16(placement);
  return placement;
}

void announce(const Placement& placement, const TrainConfig& config) {
  const ModelConfig& model = placement.workload.model;
  inform("model: {} + {} layers of {} units, {} parameters, in {}{}", model.encoder_layers,
         model.decoder_layers, model.hidden_size, parameter_count(model),
         name_of(placement.devices.front().precision),
         placement.plan.kernels.cudnn ? " with cuDNN" : "");
  if (!model.frozen.empty()) {
    std::vector<std::string> names;
    for (const TensorInfo& tensor : model_tensors(model)) {
      if (tensor.frozen) names.push_back(tensor.name);
    }
    inform("frozen: {}{}", fmt::join(names, ", "),
           model.tying == Tying::kNone
               ? ""
               : "; softmax.weight is tied, and goes by its embedding's name");
  }
  const std::string summary = summarize(placement);
  log_line(*config.log_device_placement ? summary : summary.substr(0, summary.find('\n')));
  if (placement.host_bytes > 0)
    inform("the optimiser takes {} of the host's memory", format_bytes(placement.host_bytes));
  if (placement.plan.kernels.graphs)
    inform("CUDA graphs may take {} of each GPU", format_bytes(graph_bytes(placement)));
  if (!placement.exchange.empty()) inform("all-reduce: {}", placement.exchange);
  for (const std::string& note : placement.notes) inform("note: {}", note);
}

void load_parameters(DistributedEngine& engine, const StartingPoint& start) {
  const ParameterVisitor write = std::bind_front(&DistributedEngine::write, &engine);
  if (const Checkpoint* checkpoint = start.checkpoint()) {
    inform("continuing from {}", checkpoint->model().folder().string());
    checkpoint->read(write);
  } else if (const SavedModel* model = start.model()) {
    inform("starting from the weights of {}", model->folder().string());
    // The rows of new tokens come after the model's own, and start as any new model's do.
    engine.initialize(*start.config().seed);
    model->read(write);
  } else {
    engine.initialize(*start.config().seed);
  }
}

TrainResult lead(const TrainConfig& given, const ProcessGroup& group,
                 const std::function<void(const Metrics&)>& on_metrics) {
  const Clock::time_point started = Clock::now();
  check_outputs(given);
  RunFolder folder(*given.output_dir);
  if (given.trace) check_trace_path(*given.trace);
  // An open checkpoint keeps its disk space even when pruned, so this does not outlive the start.
  std::optional<StartingPoint> start(given);
  Run run = load_run(*start, false);
  const TrainConfig& config = run.config;
  for (const std::string_view line : split_words(start->defaults(), "\n")) log_line(line);
  Batcher batcher(run.data.corpus, batch_size(config), *config.seed, run.data.corpus_weights);
  start->check_same_experiment(is_finished(run, batcher));

  const Progress saved = start->checkpoint() ? start->checkpoint()->state().progress : Progress();
  if (is_finished(run, batcher)) {
    folder.rewind(saved, *config.keep_checkpoints);
    inform("the run in {} finished at step {}, and nothing is left to do; to go on, raise {}",
           folder.path().string(), run.state.progress.step,
           out_of_patience(run) ? "--early-stopping" : "--epochs or --train-steps");
    return {.step = run.state.progress.step};
  }

  Placement placement = place_run(*start, run, batcher, group, false);
  announce(placement, config);
  folder.rewind(saved, *config.keep_checkpoints);
  folder.check_room(checkpoint_bytes(run.model.config, *config.optimizer));

  DistributedEngine engine(std::move(placement), config);  // It may give up NCCL.
  write_file(folder.path() / kPlanFile,
             plan_file_text(engine.local().placement(), /*of_run=*/true));
  load_parameters(engine, *start);
  start.reset();
  if (group.on_start) group.on_start();
  return TrainingLoop(run, batcher, engine, folder, started, on_metrics).train();
}

}  // namespace

Trainer::Trainer(const TrainConfig& config, Logger logger)
    : config_(checked(config)),
      thread_(std::make_shared<CallThread>(config_.stall_timeout->count(), std::move(logger))) {
  // Reading the data may take long.
  check_device_list(*config_.devices);
  check_training_precision(config_);
  described_hardware(config_);
}

TrainResult Trainer::train(const TrainCallbacks& callbacks) {
  if (config_.hardware || *config_.hosts > 1) {
    throw InputError("--hardware and --hosts describe devices that are not here; add --dry-run");
  }
  // A call that was left behind is refused its callbacks, so it never follows the reference.
  return call_in_job(*thread_, [config = config_, &callbacks]() mutable {
    Context& context = Context::current();
    const auto on_start = [&] {
      context.in_caller([&] {
        if (callbacks.on_start) callbacks.on_start();
      });
    };
    std::exception_ptr failure;
    const auto on_metrics = [&](const Metrics& metrics) {
      context.in_caller([&] {
        try {
          if (callbacks.on_metrics && !failure) callbacks.on_metrics(metrics);
        } catch (...) {
          failure = std::current_exception();
          context.request_stop(SIGINT);
        }
      });
    };
    ProcessGroup group{config, on_start};
    const TrainResult result =
        group.run(OptionTable(config), [&] { return lead(config, group, on_metrics); });
    context.stop_signal = 0;
    if (failure) std::rethrow_exception(failure);
    return result;
  });
}

PlanResult Trainer::dry_run() const {
  return call_in_job(*thread_, [config = config_]() mutable {
    PlanResult result;
    ProcessGroup group{config};
    group.run(OptionTable(config), [&] {
      check_outputs(config);
      if (config.trace) check_trace_path(*config.trace);
      StartingPoint start(config);
      start.check_same_experiment(/*finished=*/false);
      const Run run = load_run(start, true);
      const Batcher batcher(run.data.corpus, batch_size(run.config), *run.config.seed,
                            run.data.corpus_weights);
      if (config.hardware) {
        result = plan_on(described_hardware(config), workload_in(group, run, batcher),
                         request_for(start, run, batcher, true), config.trace);
      } else {
        const Placement placement = place_run(start, run, batcher, group, true);
        if (config.trace) write_predicted_trace(placement, *config.trace);
        result = plan_result(placement, course_of(run, batcher));
      }
      if (!start.defaults().empty()) result.text = start.defaults() + '\n' + result.text;
      return TrainResult();
    });
    return result;
  });
}

void Trainer::request_stop(int signal) noexcept { thread_->context().request_stop(signal); }

}  // namespace nmt
