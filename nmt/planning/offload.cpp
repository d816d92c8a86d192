#include "nmt/planning/offload.h"

#include <utility>

#include "nmt/model/replica.h"
#include "src/base/units.h"

namespace nmt {
namespace {

constexpr double kLeastGain = 1.05;  // for which the host is worth using

// What a layer has beside its weights and gradients, over all replicas. On the host it always has
// master weights.
int64_t state_bytes(const Workload& workload, const LayerInfo& layer, DataType storage,
                    bool on_host) {
  const int64_t slots = std::ssize(spec_of(workload.optimizer.value()).slots);
  int64_t values = 0;
  for (const TensorInfo& tensor : layer.tensors) {
    const bool has_master = storage != DataType::kFloat32 || (on_host && !tensor.frozen);
    values += tensor.size() * ((has_master ? 1 : 0) + (tensor.frozen ? 0 : slots));
  }
  return values * size_of(DataType::kFloat32);
}

// Whether the first device lacks ample room for the whole model and the whole batch.
bool is_short_of_memory(const Problem& problem) {
  return fullness_bound(memory_demand(problem, {})) > 0.7;
}

// No plan with this choice is faster: the devices share the passes evenly, and then the host reads
// and writes its state.
double least_seconds(const Problem& problem, const OffloadChoice& choice) {
  constexpr double kPasses = 0.8;  // of a layer's time; the rest is its update
  double seconds = problem.vocabulary.seconds;
  for (const Load& layer : problem.layers) seconds += layer.seconds;
  return (kPasses * seconds / static_cast<double>(problem.devices.size()) +
          2 * static_cast<double>(choice.state_bytes) /
              host_of(problem.devices).speeds.memory_bandwidth) *
         problem.devices.front().speeds.correction;
}

}  // namespace

std::vector<OffloadChoice> offload_choices(const Workload& workload,
                                           const std::vector<DeviceSpec>& devices) {
  const bool forced = workload.offload == Offload::kOptimizer;
  if (!workload.optimizer || workload.offload == Offload::kNone ||
      (!forced && !devices.front().is_gpu())) {
    return {{}};
  }
  const DataType storage = storage_type(devices.front().precision);
  std::vector<LayerInfo> layers = model_layers(workload.model);
  const auto saved = [&](const LayerInfo& layer) {
    return state_bytes(workload, layer, storage, /*on_host=*/false);
  };
  // The host's time grows with the bytes, so the small layers come first and make fine steps.
  std::ranges::stable_sort(layers, {}, saved);
  int64_t total = 0;
  for (const LayerInfo& layer : layers) total += saved(layer);

  constexpr int kMostChoices = 16;
  const int owners = workload.all_reduce == AllReduce::kCentral ? 1 : workload.cluster.processes;
  std::vector<OffloadChoice> choices(1);
  OffloadChoice choice;
  int64_t piece = 0, unlisted = 0;
  for (const LayerInfo& layer : layers) {
    if (saved(layer) == 0 && !forced) continue;
    constexpr int64_t kAlignmentBytes = 16 * kKiB;  // of a layer's tensors on one device
    int64_t elements = 0;
    for (const TensorInfo& tensor : layer.tensors) elements += tensor.size();
    piece = std::min(std::max(piece, elements), HostBuffers::kLargestPiece);
    choice.layers.insert(layer.name);
    choice.state_bytes += state_bytes(workload, layer, storage, /*on_host=*/true) / owners;
    choice.host_bytes =
        choice.state_bytes +
        std::ssize(devices) * (2 * piece * (size_of(DataType::kFloat32) + size_of(storage)) +
                               std::ssize(choice.layers) * kAlignmentBytes);
    unlisted += saved(layer);
    if (unlisted < total / kMostChoices && &layer != &layers.back()) continue;
    choices.push_back(choice);
    unlisted = 0;
  }
  return forced ? std::vector{choice} : choices;
}

std::vector<OffloadChoice> possible_offloads(const Workload& workload,
                                             const std::vector<DeviceSpec>& devices) {
  std::vector<OffloadChoice> choices = offload_choices(workload, devices);
  std::erase_if(choices, [&](const OffloadChoice& choice) {
    return choice.host_bytes > devices.front().host_memory;
  });
  return choices;
}

Problem with_offload(Problem problem, const Workload& workload, const OffloadChoice& choice) {
  if (choice.layers.empty()) return problem;
  problem.offloaded = choice.layers;
  for (Load& layer : problem.layers) layer.resident = choice.layers.contains(layer.name) ? 0 : 1;
  const DataType storage = storage_type(problem.devices.front().precision);
  int64_t all = 0, resident = 0;  // of the vocabulary
  for (const LayerInfo& layer : model_layers(workload.model)) {
    if (!layer.by_vocabulary()) continue;
    const int64_t bytes = state_bytes(workload, layer, storage, /*on_host=*/false);
    all += bytes;
    resident += choice.layers.contains(layer.name) ? 0 : bytes;
  }
  if (all > 0)
    problem.vocabulary.resident = static_cast<double>(resident) / static_cast<double>(all);
  return problem;
}

bool can_fit(const Workload& workload, const Problem& problem, const LayoutOptions& fixed,
             int64_t effort) {
  const std::vector<OffloadChoice> choices = possible_offloads(workload, problem.devices);
  return !choices.empty() &&
         find_fit(with_offload(problem, workload, choices.back()), fixed, effort).has_value();
}

std::vector<PlanEstimate> search_briefly(const Workload& workload, const Problem& problem,
                                         const LayoutOptions& fixed, int64_t effort) {
  const std::vector<OffloadChoice> choices = possible_offloads(workload, problem.devices);
  for (size_t i = 0; i < choices.size(); ++i) {
    if (!find_fit(with_offload(problem, workload, choices[i]), fixed, kQuickEffort)) continue;
    // The least that fits may leave little room for activations.
    const size_t chosen = i == 0 ? 0 : std::min(i + 1, choices.size() - 1);
    return search_plans(with_offload(problem, workload, choices[chosen]), fixed, effort);
  }
  return {};
}

std::vector<PlanEstimate> search_with_offload(const Workload& workload, const Problem& problem,
                                              const LayoutOptions& fixed, int64_t effort) {
  const std::vector<OffloadChoice> choices = possible_offloads(workload, problem.devices);
  if (choices.empty()) return {};
  std::vector<PlanEstimate> plain =
      search_plans(with_offload(problem, workload, choices.front()), fixed, effort);
  if (!plain.empty() && !is_short_of_memory(problem)) return plain;

  // A short search for each larger choice, and then a full one for the best.
  const double to_beat = plain.empty() ? INFINITY : plain.front().seconds / kLeastGain;
  const int64_t began = problem.effort_spent();
  std::optional<Problem> rival;
  double rival_seconds = INFINITY;
  for (const OffloadChoice& choice : std::span(choices).subspan(1)) {
    const bool has_plan = rival || !plain.empty();
    if (least_seconds(problem, choice) >= std::min(to_beat, rival_seconds) ||
        (has_plan && problem.effort_spent() - began > std::max(effort / 2, 3 * kQuickEffort))) {
      break;
    }
    Problem offloading = with_offload(problem, workload, choice);
    const bool is_last_hope = !has_plan && &choice == &choices.back();
    if (!is_last_hope && !find_fit(offloading, fixed, kQuickEffort)) continue;
    const std::vector<PlanEstimate> found =
        search_plans(offloading, fixed, std::min(effort, kQuickEffort));
    if (found.empty() || found.front().seconds >= rival_seconds) continue;
    rival = std::move(offloading);
    rival_seconds = found.front().seconds;
  }
  constexpr double kMostFromSearching = 1.15;
  if (!rival || rival_seconds > kMostFromSearching * to_beat) return plain;
  std::vector<PlanEstimate> offloaded = search_plans(*rival, fixed, effort);
  return offloaded.front().seconds < to_beat ? offloaded : plain;
}

}  // namespace nmt
