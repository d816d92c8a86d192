#include "nmt/engine/trial.h"

#include <chrono>

#include "nmt/engine/engine.h"
#include "nmt/planning/dry_run.h"
#include "src/base/durations.h"
#include "src/base/errors.h"
#include "src/base/random.h"
#include "src/cuda/cuda.h"

namespace nmt {
namespace {

// The first loads code, and the second is captured. The others are timed.
constexpr int kSteps = 5, kFirstTimed = 3;
constexpr int64_t kSampledRows = 16;  // of each gradient, spread over its gates

// Of the typical shape, with some sentences that end early.
Batch ragged_batch(const Workload& workload) {
  Batch batch = random_batch(workload.model, workload.typical_batch);
  for (size_t i = 0; i < batch.size(); ++i) {
    for (Ids* ids : {&batch[i].source, &batch[i].target})
      ids->erase(ids->begin(), ids->begin() + std::min(i % 3, ids->size() - 1));
  }
  return batch;
}

// With the first weights every gate is half open, and one could be taken for another unnoticed.
void spread_gates(Engine& engine) {
  for (const LayerInfo& layer : model_layers(engine.model().config())) {
    for (const TensorInfo& tensor : layer.tensors) {
      if (!layer.recurrent() || tensor.shape.size() > 1) continue;
      std::vector<float> biases(tensor.size());
      for (uint32_t i = 0; i < biases.size(); ++i)
        biases[i] = 2 * uniform(derive_key(0, tensor.name), i) - 1;
      engine.write(tensor.name, ParameterState::kWeights, 0, biases);
    }
  }
}

// Some rows of each recurrent tensor's gradient, as the latest step left it.
std::map<std::string, std::vector<float>> sample_gradients(Engine& engine, float loss_scale) {
  Program program;
  std::vector<std::pair<std::string, std::span<const float>>> rows;
  for (const LayerInfo& layer : model_layers(engine.model().config())) {
    for (const TensorInfo& tensor : layer.tensors) {
      if (!layer.recurrent() || tensor.frozen) continue;
      for (const Replica& replica : engine.model().replicas()) {
        for (const TensorShard& shard : replica.tensors.at(tensor.name)) {
          const Tensor& gradient = shard.parameter.gradient;
          for (int64_t row = 0; row < gradient.rows; row += divide_up(gradient.rows, kSampledRows))
            rows.emplace_back(tensor.name, program.download(gradient.slice_rows(row, 1)));
        }
      }
    }
  }
  const Schedule done = engine.executor().run(std::move(program));
  std::map<std::string, std::vector<float>> samples;
  for (const auto& [name, row] : rows) {
    for (const float value : row) samples[name].push_back(value / loss_scale);
  }
  return samples;
}

TrialResult take_steps(const Placement& placement) {
  // This process's share of the batch.
  Batch batch = ragged_batch(placement.workload);
  batch.resize(divide_up(std::ssize(batch), placement.plan.processes));
  // Each step has its own masks and rate, which a replay must not take from the captured step.
  const auto settings = [](int step) {
    return StepSettings{.step = step, .learning_rate = 1e-6F * step, .dropout = 0.2F};
  };
  PreparedStep running;  // The engine must go first, since it waits for what is running.
  Engine engine(placement);
  engine.initialize(1);
  spread_gates(engine);

  TrialResult trial{.seconds = INFINITY};
  PreparedStep next = engine.prepare(batch, settings(1));
  for (int step = 1; step <= kSteps; ++step) {
    const Clock::time_point start = Clock::now();
    running = std::move(next);
    engine.start(running);
    next = engine.prepare(batch, settings(step + 1));
    const StepResult result = engine.finish(running);
    const std::chrono::duration<double> taken = Clock::now() - start;
    if (step >= kFirstTimed) trial.seconds = std::min(trial.seconds, taken.count());
    trial.results["the loss"].push_back(static_cast<float>(result.loss_sum));
    // With several replicas it is the norm of one's slice, whose elements vary with the layout.
    if (placement.plan.all_replicas() > 1) continue;
    trial.results["the gradient's norm"].push_back(static_cast<float>(result.gradient_norm));
  }
  if (placement.plan.kernels.graphs && !running.replayed)
    throw Error("a trial step could not be captured");
  for (auto& [name, values] : sample_gradients(engine, running.loss_scale))
    trial.results["the gradient of " + name] = std::move(values);
  return trial;
}

// A fault in a kernel ends its GPU's context, and every later call fails.
bool still_answer(const std::vector<DeviceSpec>& devices) try {
  for (const DeviceSpec& device : devices) cuda::free_memory(device.ordinal);
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

TrialResult run_trial(const Placement& placement) try {
  Workload alone = placement.workload;
  alone.cluster.muted = true;
  return take_steps(dry_run(alone, placement.devices, placement.plan));
} catch (const Error& error) {
  return {.failure = error.what(),
          .out_of_memory = dynamic_cast<const OutOfMemory*>(&error) != nullptr,
          .fatal = !still_answer(placement.devices)};
}

}  // namespace nmt
