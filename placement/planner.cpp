#include "placement/planner.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <map>
#include <span>

#include "src/base/errors.h"

namespace nmt {
namespace {

// Twice the devices must be at least 2% faster.
double cost(const PlanEstimate& estimate) {
  return estimate.seconds * (1 + 0.02 * std::log2(estimate.plan.devices_used()));
}

bool better(const PlanEstimate& one, const PlanEstimate& other) {
  return one.fits() && other.fits() ? cost(one) < cost(other) : one.fullness < other.fullness;
}

// Whether a layer's shards save more at each time step than their exchange takes to start.
bool could_be_faster(const Problem& problem, int shards) {
  const Speeds& speeds = problem.devices.front().speeds;
  double longest = 0;
  for (const Load& layer : problem.layers)
    longest = std::max(longest, layer.units > 0 ? layer.seconds : 0);
  return longest / problem.steps / shards >=
         4 * (speeds.link_latency + shards * speeds.launch_seconds);
}

// Those with room for the parameters. Whole layers come before divided ones. Then wide shapes come
// first, and among them replicas before split models: they win most often. Large groups must
// divide the devices.
std::vector<Shape> promising_shapes(const Problem& problem, const LayoutOptions& fixed,
                                    Shape fitting) {
  std::vector<Shape> shapes = allowed_shapes(problem, fixed);
  std::erase_if(shapes, [&](Shape shape) {
    const int group = shape.group_size;
    return (shape.layer_shards > fitting.layer_shards &&
            !could_be_faster(problem, shape.layer_shards)) ||
           (group > kFewDevices && problem.devices.size() % group != 0 &&
            group != fitting.group_size) ||
           fullness_bound(state_demand(problem, {.shape = shape})) > 1;
  });
  std::ranges::stable_sort(shapes, {}, [](Shape shape) {
    return std::pair(shape.layer_shards, -shape.replicas * shape.group_size);
  });
  return shapes;
}

// A layout of each shape with the counts that take the least memory, and no places yet. NCCL takes
// memory beside the pool and copies take some inside it, so both are tried.
std::vector<Layout> least_memory_layouts(const Problem& problem, const LayoutOptions& fixed) {
  std::vector<Layout> layouts;
  for (const Shape shape : allowed_shapes(problem, fixed)) {
    Layout layout{.shape = shape,
                  .sizing = ShardSizing::kMemory,
                  .micro_batches = fixed.micro_batches > 0 ? fixed.micro_batches
                                                           : most_micro_batches(problem, shape),
                  .time_chunks = std::max(fixed.time_chunks, 1),
                  .overlap = !problem.training};
    layouts.push_back(layout);
    const auto loses_to_nccl = [](const DeviceSpec& device) {
      return usable_bytes(device, AllReduce::kNccl) < usable_bytes(device, AllReduce::kCopy);
    };
    layout.without_nccl = true;
    if (!problem.all_reduce && choose_all_reduce(problem, shape) == AllReduce::kNccl &&
        std::ranges::any_of(problem.devices, loses_to_nccl)) {
      layouts.push_back(layout);
    }
  }

  // Those that plainly have room come first, with the fewest shards and devices; then the roomiest.
  std::vector<std::tuple<double, int, int, Layout>> ranked;
  ranked.reserve(layouts.size());
  for (Layout& layout : layouts) {
    ranked.emplace_back(std::max(0.7, fullness_bound(memory_demand(problem, layout))),
                        layout.shape.layer_shards, layout.shape.replicas * layout.shape.group_size,
                        std::move(layout));
  }
  std::ranges::sort(ranked);
  for (size_t i = 0; i < layouts.size(); ++i) layouts[i] = std::move(std::get<Layout>(ranked[i]));
  return layouts;
}

class Search {
 public:
  static constexpr double kNearlyFits = 1.005;
  enum class Goal : uint8_t { kFit, kSpeed };

  Search(const Problem& problem, const LayoutOptions& fixed, Goal goal, int64_t effort)
      : problem_(problem), fixed_(fixed), goal_(goal), effort_(effort) {}

  // Leaves out the shapes whose parameters alone pass `most_fullness`.
  void start_from_packings(double most_fullness) {
    for (const Layout& counts : least_memory_layouts(problem_, fixed_)) {
      if (best_ && done()) break;
      const double to_beat = std::min(most_fullness, best_ ? best_->fullness.front() : INFINITY);
      const Demand state = state_demand(problem_, counts);
      if (fullness_bound(state) > to_beat ||
          pack(state, fixed_.vocab_shards).least_fullness > to_beat) {
        continue;
      }
      if (auto start = level(packed(problem_, counts, fixed_), nullptr))
        starts_.push_back(cut_in_time(join_micro_batches(*std::move(start))));
    }
  }

  // A first look at every shape, and a second at the promising ones.
  void start_from_fast_layouts(Layout fitting) {
    needed_shards_ = fitting.shape.layer_shards;
    for (const Shape shape : promising_shapes(problem_, fixed_, fitting.shape)) {
      if (done(0.4)) break;
      for (const Layout& layout : starting_layouts(problem_, shape, fixed_)) {
        if (start_from(layout)) break;
      }
    }
    for (const PlanEstimate& leader : leaders()) {
      if (done(0.6)) break;
      for (const Layout& layout : starting_layouts(problem_, leader.layout.shape, fixed_))
        start_from(layout);
    }
    if (has_fit()) return;
    // The places that are known to fit, with the fewest micro-batches that still do.
    began_ = problem_.effort_spent();
    effort_ = std::max(effort_, kQuickEffort);
    while (try_start(fitting) && fixed_.micro_batches == 0 && fitting.micro_batches > 1)
      fitting.micro_batches = (fitting.micro_batches + 1) / 2;
  }

  // From each start, the best first. Just short of a fit, the rounding of shards makes many local
  // optima, so there every layout that has been judged is a start.
  std::vector<PlanEstimate> climb() && {
    while (!starts_.empty() && !done()) {
      const auto best = std::ranges::min_element(starts_, better);
      PlanEstimate start = std::move(*best);
      starts_.erase(best);
      climb_from(std::move(start));
    }
    return leaders();
  }

 private:
  // Takes any change that helps until none does.
  void climb_from(PlanEstimate current) {
    std::vector<Layout> options = changes_of(current);
    for (size_t next = 0, in_vain = 0; in_vain < options.size() && !done();) {
      if (take_if_better(current, options[next % options.size()])) {
        options = changes_of(current);
        in_vain = 0;
      } else {
        ++next;
        ++in_vain;
      }
    }
  }

  bool has_fit() const { return best_ && best_->fits(); }

  // A search for speed that has found nothing to run goes on for longer.
  bool done(double share_of_effort = 1) const {
    const auto spent = static_cast<double>(problem_.effort_spent() - began_);
    if (goal_ == Goal::kFit && has_fit()) return true;
    if (goal_ == Goal::kSpeed && !has_fit()) return 2 * spent > kFullEffort;
    return spent >= share_of_effort * static_cast<double>(effort_);
  }

  std::vector<PlanEstimate> leaders() const {
    std::vector<PlanEstimate> all;
    all.reserve(by_shape_.size());
    for (const auto& [shape, estimate] : by_shape_) all.push_back(estimate);
    std::ranges::stable_sort(all, better);
    return all;
  }

  // Shards exchange in every time step of every micro-batch, which one dry run must all record.
  bool is_too_long_to_try(const Layout& layout) const {
    constexpr int64_t kMostExchanges = 4096;  // of a layer; they make some 100,000 tasks
    const int64_t shards = layout.shape.layer_shards;
    return shards > needed_shards_ &&
           shards * shards * problem_.steps * layout.micro_batches > kMostExchanges;
  }

  // Null if the layout is invalid, has been judged, or plainly loses to its rival.
  const PlanEstimate* judge(const Layout& layout, const PlanEstimate* rival) {
    if (is_too_long_to_try(layout)) return nullptr;
    std::optional<Plan> plan = to_plan(problem_, layout);
    if (!plan ||
        (rival && state_fullness(problem_, layout, *plan) > std::max(1.0, rival->fullness.front())))
      return nullptr;
    Layout key = layout;  // Layouts that differ only in their corrections may be the same plan.
    key.other_bytes.clear();
    for (const VocabularyShard& shard : plan->shards)
      key.other_bytes.insert(key.other_bytes.end(), {shard.source.end, shard.target.end});
    const auto [entry, is_new] = seen_.try_emplace(key, PlanEstimate{layout, *std::move(plan)});
    PlanEstimate& estimate = entry->second;
    if (is_new && goal_ == Goal::kSpeed) estimate.seconds = problem_.step_seconds(estimate.plan);
    if (!estimate.peaks.empty() || (rival && rival->fits() && cost(estimate) >= cost(*rival)))
      return nullptr;

    estimate.peaks = problem_.peak_bytes(estimate.plan);
    estimate.overflow = overflow_bytes(problem_, estimate.plan, estimate.peaks);
    for (size_t i = 0; i < estimate.peaks.size(); ++i) {
      const int64_t usable = usable_bytes(problem_.devices[i], estimate.plan.all_reduce);
      estimate.fullness.push_back(static_cast<double>(estimate.peaks[i]) /
                                  static_cast<double>(std::max<int64_t>(usable, 1)));
    }
    std::ranges::sort(estimate.fullness, std::greater());
    const auto [of_shape, is_first] = by_shape_.try_emplace(layout.shape, estimate);
    if (better(estimate, of_shape->second)) of_shape->second = estimate;
    if (!best_ || better(estimate, *best_)) best_ = &estimate;
    if (goal_ == Goal::kFit && estimate.fullness.front() < kNearlyFits) starts_.push_back(estimate);
    return &estimate;
  }

  // Until it fits, moves rows between the shards by what dry runs find, while that helps.
  std::optional<PlanEstimate> level(const Layout& layout, const PlanEstimate* rival) {
    const PlanEstimate* found = judge(layout, rival);
    while (found && !found->fits() && !(rival && rival->fits()) && !done()) {
      const PlanEstimate* next =
          judge(corrected(problem_, found->layout, found->plan, found->peaks), nullptr);
      if (!next || !better(*next, *found)) break;
      found = next;
    }
    return found ? std::optional(*found) : std::nullopt;
  }

  bool take_if_better(PlanEstimate& current, const Layout& layout) {
    std::optional<PlanEstimate> other = level(layout, &current);
    if (!other || !better(*other, current)) return false;
    current = *std::move(other);
    return true;
  }

  // Until a layout fits, only those that may save memory.
  std::vector<Layout> changes_of(const PlanEstimate& current) const {
    if (current.fits()) return neighbours(problem_, current.layout, fixed_);
    std::vector<Layout> all =
        neighbours(problem_, current.layout,
                   {.vocab_shards = fixed_.vocab_shards, .micro_batches = 1, .time_chunks = 1});
    std::erase_if(all, [&](const Layout& layout) {
      return layout.sizing != ShardSizing::kMemory || layout.overlap != current.layout.overlap;
    });
    if (fixed_.time_chunks > 0 || !problem_.training) return all;
    for (int count = 1; count < 2 * problem_.longest; count += std::max(1, count / 2))
      all.emplace_back(current.layout).time_chunks = std::min(count, problem_.longest);
    return all;
  }

  // On CPUs a step's record takes memory too, and it grows with the micro-batches.
  PlanEstimate join_micro_batches(PlanEstimate current) {
    const DeviceSpec& device = problem_.devices.front();
    while (fixed_.micro_batches == 0 && !device.is_gpu() && current.layout.micro_batches > 1 &&
           std::ranges::max(current.peaks) > device.memory_available) {
      Layout layout = current.layout;
      layout.micro_batches = (layout.micro_batches + 1) / 2;
      if (!take_if_better(current, layout)) break;
    }
    return current;
  }

  // Time chunks shrink the logits and the gradients in passing, and make a dry run longer.
  PlanEstimate cut_in_time(PlanEstimate current) {
    while (fixed_.time_chunks == 0 && problem_.training && !done() &&
           current.layout.time_chunks < problem_.longest) {
      Layout layout = current.layout;
      layout.time_chunks = std::min(4 * layout.time_chunks, problem_.longest);
      const double before = current.fullness.front();
      if (!take_if_better(current, layout) || current.fullness.front() > 0.99 * before) break;
    }
    return current;
  }

  // Returns whether it is new and fits.
  bool try_start(const Layout& layout) {
    const PlanEstimate* estimate = judge(layout, nullptr);
    if (estimate) starts_.push_back(*estimate);
    return estimate && estimate->fits();
  }

  // Makes the layout fit, if it can: by moving rows between its shards, and by smaller
  // micro-batches, unless a plan that fits is already so much faster that it would not catch up.
  bool start_from(Layout layout) {
    const int most = fixed_.micro_batches > 0 ? fixed_.micro_batches
                                              : most_micro_batches(problem_, layout.shape);
    for (;; layout.micro_batches = std::min(2 * layout.micro_batches, most)) {
      const std::optional<Plan> plan = to_plan(problem_, layout);
      const size_t before = starts_.size();
      if (!plan || state_fullness(problem_, layout, *plan) > 1) return false;
      if (try_start(layout)) return true;
      if (starts_.size() == before) return false;
      const PlanEstimate tried = starts_.back();
      if (layout.sizing == ShardSizing::kMemory && layout.shard_devices.size() > 1 &&
          try_start(corrected(problem_, layout, *plan, tried.peaks))) {
        return true;
      }
      if (layout.micro_batches >= most || done() ||
          (has_fit() && tried.seconds > 1.25 * best_->seconds))
        return false;
    }
  }

  const Problem& problem_;
  const LayoutOptions& fixed_;
  Goal goal_;
  int64_t effort_;
  int needed_shards_ = INT_MAX;  // of each layer, for memory's sake
  int64_t began_ = problem_.effort_spent();
  std::map<Layout, PlanEstimate> seen_;
  std::vector<PlanEstimate> starts_;
  std::map<Shape, PlanEstimate> by_shape_;  // the best of each
  const PlanEstimate* best_ = nullptr;
};

std::optional<PlanEstimate> tightest(const Problem& problem, const LayoutOptions& fixed,
                                     int64_t effort, double most_fullness) {
  Search search(problem, fixed, Search::Goal::kFit, effort);
  search.start_from_packings(most_fullness);
  const std::vector<PlanEstimate> found = std::move(search).climb();
  return found.empty() ? std::nullopt : std::optional(found.front());
}

// The search uses the smallest block, which takes the least memory. Doubling it is worth more
// memory for as long as it saves 0.5% of the step. On CPUs it saves nothing measurable.
void widen_softmax_block(const Problem& problem, PlanEstimate& estimate) {
  while (problem.training && problem.devices.front().is_gpu() && estimate.fits() &&
         estimate.plan.softmax_block < kLargestSoftmaxBlock) {
    Plan plan = estimate.plan;
    plan.softmax_block *= 2;
    const double seconds = problem.step_seconds(plan);
    if (seconds > 0.995 * estimate.seconds ||
        overflow_bytes(problem, plan, problem.peak_bytes(plan)) > 0)
      return;
    estimate.plan = std::move(plan);
    estimate.seconds = seconds;
  }
}

}  // namespace

int64_t overflow_bytes(const Problem& problem, const Plan& plan,
                       const std::vector<int64_t>& peaks) {
  int64_t overflow = 0;
  for (size_t i = 0; i < peaks.size(); ++i) {
    overflow += std::max<int64_t>(0, peaks[i] - usable_bytes(problem.devices[i], plan.all_reduce));
  }
  return overflow;
}

std::optional<PlanEstimate> find_fit(const Problem& problem, const LayoutOptions& fixed,
                                     int64_t effort) {
  const std::optional<PlanEstimate> found = tightest(problem, fixed, effort, 1);
  return found && found->fits() ? found : std::nullopt;
}

PlanEstimate nearest_fit(const Problem& problem, const LayoutOptions& fixed) {
  const std::optional<PlanEstimate> found = tightest(problem, fixed, 3 * kQuickEffort, INFINITY);
  if (!found) throw InputError("no layout gives every device work; leave out --replicas");
  return *found;
}

std::vector<PlanEstimate> search_plans(const Problem& problem, const LayoutOptions& fixed,
                                       int64_t effort) {
  constexpr size_t kWidened = 3;  // of the best shapes
  const std::optional<PlanEstimate> fit = find_fit(problem, fixed, kFullEffort);
  if (!fit) return {};
  Search search(problem, fixed, Search::Goal::kSpeed, effort);
  search.start_from_fast_layouts(fit->layout);
  std::vector<PlanEstimate> best = std::move(search).climb();
  for (PlanEstimate& estimate : std::span(best).first(std::min(best.size(), kWidened)))
    widen_softmax_block(problem, estimate);
  std::ranges::stable_sort(best, better);
  return best;
}

}  // namespace nmt
