#include "nmt/planning/changes.h"

#include <fmt/ranges.h>

#include <numeric>

#include "nmt/io/names.h"
#include "nmt/planning/dry_run.h"
#include "nmt/planning/kernels.h"
#include "nmt/planning/offload.h"
#include "placement/hardware.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

constexpr int64_t kAdviceEffort = kFullEffort / 8;  // for each change
constexpr double kHelps = 1.1;
constexpr double kGainsLittle = 1.03;  // A full search may find a few percent more.
// The share of a speed that is promised. A full search may end at another plan, which the kernels
// of its report then price a little higher.
constexpr double kPromised = 0.95;
constexpr double kMostOfTheSpeed = 0.75;

class Changes {
 public:
  Changes(const Placement& placement, const PlanRequest& request)
      : placement_(placement), request_(request), speed_(predicted_speed(placement)) {}

  // The likeliest gains come first, since a large job's effort may run out.
  std::vector<Change> try_all() && {
    free_options();
    fewer_hosts();
    larger_batches();
    fewer_devices();
    smaller_embeddings();
    for (Change& change : changes_) {
      if (change.verdict != Change::Verdict::kHelps) continue;
      change.tokens_per_second *= kPromised;
      change.speed_up *= kPromised;
    }
    std::ranges::stable_sort(changes_, std::greater(), [](const Change& change) {
      return change.tokens_per_second / change.devices;
    });
    return std::move(changes_);
  }

 private:
  // Null if it does not fit, or was not tried.
  Change* add(std::string options, const Workload& workload, size_t devices,
              const LayoutOptions& fixed) {
    if (effort_ > kFullEffort) return nullptr;
    const auto first = placement_.devices.begin();
    const double speed = predicted_speed(workload, {first, first + static_cast<int>(devices)},
                                         {.layout = fixed, .kernels = request_.kernels}, effort_);
    if (speed == 0) return nullptr;
    const int in_all = static_cast<int>(devices) * workload.cluster.processes;
    const bool is_smaller =
        in_all < std::ssize(placement_.devices) * placement_.workload.cluster.processes;
    const bool helps = speed >= (is_smaller ? kMostOfTheSpeed : kHelps) * speed_;
    return &changes_.emplace_back(
        Change{.options = std::move(options),
               .tokens_per_second = speed,
               .speed_up = speed / speed_,
               .devices = in_all,
               .verdict = helps ? Change::Verdict::kHelps : Change::Verdict::kUnclear});
  }

  // The short search may miss a gain, so a change is useless only if today's plan gains nothing
  // either, however much memory it has.
  Change* add_to_training(std::string options, const Workload& workload) {
    Change* change = add(std::move(options), workload, placement_.devices.size(), request_.layout);
    if (!change) return nullptr;
    change->alters_training = true;
    if (change->speed_up < kGainsLittle &&
        predicted_speed({workload, placement_.devices, placement_.plan}) < kGainsLittle * speed_) {
      change->verdict = Change::Verdict::kUseless;
    }
    return change;
  }

  void free_options() {
    Workload workload = placement_.workload;
    const size_t devices = placement_.devices.size();
    if (request_.layout != LayoutOptions{}) add("no layout options", workload, devices, {});
    if (workload.offload == Offload::kAuto) return;
    workload.offload = Offload::kAuto;
    add("--offload auto", workload, devices, request_.layout);
  }

  void fewer_hosts() {
    Workload workload = placement_.workload;
    const int present = workload.cluster.processes;
    for (const int count : std::set{1, present / 2}) {
      if (count == 0 || count == present) continue;
      workload.cluster.processes = count;
      workload.cluster.per_host = std::gcd(placement_.workload.cluster.per_host, count);
      add(fmt::format(fmt::runtime(request_.advice.has_hosts ? "--hosts {}" : "{} process(es)"),
                      count),
          workload, placement_.devices.size(), request_.layout);
    }
  }

  void larger_batches() {
    constexpr int64_t kMostSentences = 8192, kFewestEpochSteps = 10;
    const AdviceContext& context = request_.advice;
    double to_beat = 0;
    for (const int factor : {4, 32}) {
      if (context.batch_size == 0 ||
          int64_t{factor} * placement_.workload.typical_batch.sentences > kMostSentences ||
          (context.course && context.course->epoch_steps < factor * kFewestEpochSteps)) {
        return;
      }
      Change* change = add_to_training(fmt::format("--batch-size {}", factor * context.batch_size),
                                       placement_.workload.with_batch_scaled(factor));
      if (!change || change->verdict == Change::Verdict::kUseless) return;
      if (change->speed_up < to_beat) change->verdict = Change::Verdict::kUnclear;
      to_beat = kHelps * change->speed_up;
    }
  }

  // The fewest with which the search saw most of the speed, or else half of them.
  void fewer_devices() {
    const std::vector<DeviceSpec>& devices = placement_.devices;
    const double seconds = tokens_in(placement_.workload.typical_batch) / speed_;
    size_t count = placement_.plan.devices_used();
    for (const PlanEstimate& other : placement_.runners_up) {
      if (other.fits() && kMostOfTheSpeed * other.seconds < 0.95 * seconds)
        count = std::min<size_t>(count, other.plan.devices_used());
    }
    if (3 * count > 2 * devices.size() && placement_.plan.devices_used() == std::ssize(devices))
      count = devices.size() / 2;
    if (count == 0 || count == devices.size()) return;
    add(option_for({devices.begin(), devices.begin() + static_cast<int>(count)}),
        placement_.workload, count, request_.layout);
  }

  static std::string option_for(const std::vector<DeviceSpec>& devices) {
    if (devices.front().described) {
      const std::optional<std::string> presets = as_presets(devices);
      return presets ? "--hardware " + *presets
                     : fmt::format("only the first {} GPU(s)", devices.size());
    }
    std::vector<std::string> names(devices.size());
    std::ranges::transform(devices, names.begin(), &DeviceSpec::name);
    // CPU devices would divide all the threads again.
    int threads = 0;
    for (const DeviceSpec& device : devices) threads += device.threads;
    return fmt::format("--devices {}{}", fmt::join(names, ","),
                       devices.front().is_gpu() ? "" : fmt::format(" --threads {}", threads));
  }

  void smaller_embeddings() {
    constexpr int kNarrowest = 128;
    const ModelConfig& model = placement_.workload.model;
    if (request_.advice.model_is_fixed || !model.frozen.empty()) return;
    if (const std::optional<Tying> tying = further_tying(model, request_.advice)) {
      Workload tied = placement_.workload;
      tied.model.tying = *tying;
      add_to_training("--tie-embeddings " + name_of(*tying), tied);
    }
    Workload narrower = placement_.workload;
    narrower.model.embedding_size /= 4;
    if (narrower.model.embedding_size >= kNarrowest)
      add_to_training(fmt::format("--embedding-size {}", narrower.model.embedding_size), narrower);
  }

  const Placement& placement_;
  const PlanRequest& request_;
  const double speed_;
  int64_t effort_ = 0;
  std::vector<Change> changes_;
};

}  // namespace

// Tying all would give a corpus another vocabulary.
std::optional<Tying> further_tying(const ModelConfig& model, const AdviceContext& context) {
  const Tying most = context.course ? Tying::kTarget : Tying::kAll;
  return model.tying < most ? std::optional(most) : std::nullopt;
}

double predicted_speed(const Placement& placement) {
  return tokens_in(placement.workload.typical_batch) /
         DryRun(placement.workload, placement.devices, placement.plan, DryRun::Scope::kQuick)
             .step_seconds();
}

double predicted_speed(const Workload& workload, const std::vector<DeviceSpec>& devices,
                       const PlanRequest& request, int64_t& effort_spent) try {
  const Problem problem = make_problem(workload, devices);
  const std::vector<PlanEstimate> found =
      devices.size() == 1
          ? search_with_offload(workload, problem, request.layout, effort_for(devices))
          : search_briefly(workload, problem, request.layout, kAdviceEffort);
  effort_spent += problem.effort_spent();
  if (found.empty()) return 0;
  const bool may_use_cudnn = request.kernels.cudnn.value_or(true);
  const Placement plain{workload, devices, found.front().plan, found.front().peaks};
  return predicted_speed(may_use_cudnn ? choose_kernels(plain, {}, {}) : plain);
} catch (const InputError&) {
  return 0;
}

std::vector<Change> try_changes(const Placement& placement, const PlanRequest& request) {
  return Changes(placement, request).try_all();
}

}  // namespace nmt
