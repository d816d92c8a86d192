#include "nmt/planning/kernels.h"

#include <fmt/ranges.h>

#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

// Noise should not decide, so a later candidate must be 2% faster.
constexpr double kMargin = 0.98;

struct Candidate {
  Kernels kernels;
  int unmet = 0;                       // of the user's wishes
  std::optional<Placement> placement;  // if it has been tried, and has not lost
  double seconds = 0;
  std::string failure;
};

std::string name_of(const Kernels& kernels) {
  return fmt::format("{} and {}", kernels.cudnn ? "cuDNN" : "the fused kernels",
                     kernels.graphs ? "CUDA graphs" : "plain launches");
}

bool cudnn_has_work(const Placement& placement) {
  const ModelConfig& model = placement.workload.model;
  const auto is_whole = [&](const LayerInfo& layer) {
    return layer.recurrent() && placement.plan.layers.at(layer.name).size() == 1;
  };
  return placement.devices.front().lstm_library && model.cell == CellKind::kLstm &&
         placement.plan.time_chunks == 1 && std::ranges::any_of(model_layers(model), is_whole);
}

// Those that keep most wishes come first, and among them the one that wins a tie.
std::vector<Candidate> list_candidates(const Placement& plain, const KernelOptions& wanted) {
  std::vector<Candidate> candidates;
  for (const bool cudnn : {false, true}) {
    for (const bool graphs : {true, false}) {
      if (cudnn && (wanted.cudnn == false || !cudnn_has_work(plain))) continue;
      if (graphs && wanted.graphs == false) continue;
      Candidate& candidate = candidates.emplace_back(Candidate{plain.plan.kernels});
      candidate.kernels.cudnn = cudnn;
      candidate.kernels.graphs = graphs;
      candidate.unmet = (wanted.cudnn == !cudnn ? 1 : 0) + (wanted.graphs == !graphs ? 1 : 0);
    }
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::unmet);
  return candidates;
}

// Throws Error if they do not fit, or if cuDNN refuses a shape.
Placement with_kernels(Placement placement, const Kernels& kernels) {
  placement.plan.kernels = kernels;
  if (!kernels.cudnn) return placement;  // Graphs take nothing from the pool.
  const Placement tried = dry_run(placement.workload, placement.devices, placement.plan);
  placement.peak_bytes = tried.peak_bytes;
  placement.host_bytes = tried.host_bytes;
  if (!fits(placement)) throw OutOfMemory("cuDNN would need more memory than there is");
  return placement;
}

// How far cuDNN's results may be from the fused kernels', which round elsewhere.
double cudnn_tolerance(Precision precision) {
  return std::array{1e-3, 2e-2, 8e-2, 2e-2}.at(static_cast<size_t>(precision));
}

// Throws Error unless each of the results is within `tolerance` of its norm.
void compare(const TrialResult& found, const TrialResult& expected, double tolerance) {
  for (const auto& [name, values] : expected.results) {
    const std::vector<float>& others = found.results.at(name);
    double error = 0, norm = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      error += std::pow(double{others.at(i)} - values[i], 2);
      norm += std::pow(values[i], 2);
    }
    if (error <= tolerance * tolerance * norm) continue;
    throw Error("in a trial, {} differs by {:.2g}%", name, 100 * std::sqrt(error / norm));
  }
}

// Gives a rival its placement and its time, or else its failure.
void judge(Candidate& rival, const Placement& plain, const TrialResult& expected,
           const TrialRunner& trial) {
  const Kernels& kernels = rival.kernels;
  TrialResult found;
  try {
    Placement placement = with_kernels(plain, kernels);
    found = trial(placement);
    if (!found.failure.empty()) throw Error("{}", found.failure);
    // Graphs launch the very same kernels, so the bits must be equal.
    compare(found, expected, kernels.cudnn ? cudnn_tolerance(plain.devices.front().precision) : 0);
    rival.placement = std::move(placement);
    rival.seconds = found.seconds;
  } catch (const Error& error) {
    rival.failure = error.what();
  }
  if (!found.fatal) return;
  throw Error("a trial of {} has left a GPU unusable for this process: {}. Start again with {}",
              name_of(kernels), found.failure,
              kernels.cudnn ? "--lstm-kernel fused" : "--cuda-graphs false");
}

// Why the winner lacks a feature, unless that is because it is faster without.
std::string why_without(bool Kernels::*feature, bool wished, const Candidate& winner,
                        const std::vector<Candidate>& candidates) {
  if (winner.kernels.*feature) return "";
  std::string failure;
  for (const Candidate& candidate : candidates) {
    if (!(candidate.kernels.*feature)) continue;
    if (candidate.placement && !wished) return "";
    const bool has_both = candidate.kernels.cudnn && candidate.kernels.graphs;
    if (!candidate.failure.empty() && (failure.empty() || !has_both)) failure = candidate.failure;
  }
  return failure;
}

void report(const KernelOptions& wanted, const Candidate& winner,
            const std::vector<Candidate>& candidates) {
  std::vector<std::string> times;
  for (const Candidate& candidate : candidates) {
    if (candidate.placement)
      times.push_back(
          fmt::format("{:.1f} ms with {}", 1e3 * candidate.seconds, name_of(candidate.kernels)));
  }
  if (times.size() > 1) inform("a step takes {}", fmt::join(times, "; "));
  if (const std::string why =
          why_without(&Kernels::cudnn, wanted.cudnn == true, winner, candidates);
      !why.empty())
    warn("the LSTMs use the fused kernels instead of cuDNN: {}", why);
  if (const std::string why =
          why_without(&Kernels::graphs, wanted.graphs == true, winner, candidates);
      !why.empty())
    warn("steps will run without CUDA graphs: {}", why);
}

Placement largest(Placement plain, const std::vector<Candidate>& candidates, bool graphs) {
  plain.plan.kernels.graphs = graphs;
  if (std::ranges::none_of(candidates, &Kernels::cudnn, &Candidate::kernels)) return plain;
  try {
    Kernels kernels = plain.plan.kernels;
    kernels.cudnn = true;
    return with_kernels(plain, kernels);
  } catch (const Error& error) {
    plain.notes.push_back(fmt::format("the LSTMs use the fused kernels: {}", error.what()));
    return plain;
  }
}

}  // namespace

Kernels plain_kernels(const Workload& workload, const std::vector<DeviceSpec>& devices) {
  const bool gpus = devices.front().is_gpu();
  return {.padded = gpus && workload.optimizer,
          .paired = gpus,
          .packed = devices.front().precision == Precision::kInt8};
}

Placement choose_kernels(const Placement& plain, const KernelOptions& wanted,
                         const TrialRunner& trial) {
  const DeviceSpec& device = plain.devices.front();
  // A tied table is then held twice, so it may not fit. In bf16, oneDNN's layout depends on the
  // batch.
  if (!plain.workload.optimizer && !device.is_gpu() && device.precision == Precision::kFp32) {
    Plan plan = plain.plan;
    plan.kernels.packed = true;
    const Placement packed = dry_run(plain.workload, plain.devices, plan);
    return fits(packed) ? packed : plain;
  }
  if (!device.is_gpu() || !plain.workload.optimizer) return plain;
  if (wanted.cudnn == true && plain.devices.front().lstm_library && !cudnn_has_work(plain))
    inform(
        "note: cuDNN runs only LSTM layers in one shard and one time chunk, and this plan has "
        "none");
  std::vector<Candidate> candidates = list_candidates(plain, wanted);
  if (!trial) return largest(plain, candidates, wanted.graphs.value_or(false));
  if (candidates.size() == 1) return plain;

  const TrialResult expected = trial(plain);
  if (expected.out_of_memory) throw OutOfMemory("{}", expected.failure);
  if (!expected.failure.empty()) throw Error("{}", expected.failure);
  auto best = candidates.end();  // The plain kernels are among them, and cannot lose by a failure.
  for (auto next = candidates.begin(); next != candidates.end(); ++next) {
    if (best != candidates.end() && next->unmet > best->unmet) break;
    if (next->kernels == plain.plan.kernels) {
      next->placement = plain;
      next->seconds = expected.seconds;
    } else {
      judge(*next, plain, expected, trial);
    }
    if (next->placement && (best == candidates.end() || next->seconds < kMargin * best->seconds))
      best = next;
  }
  report(wanted, *best, candidates);
  return best->placement.value();
}

}  // namespace nmt
