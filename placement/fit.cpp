#include "placement/fit.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "src/base/errors.h"

namespace nmt {
namespace {

// A layout of each shape with the counts that take the least memory, and no places yet. NCCL takes
// memory beside the pool and copies take some inside it, so both are tried.
std::vector<Layout> frugal_layouts(const Problem& problem, const LayoutOptions& fixed) {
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
    ranked.emplace_back(std::max(0.7, fullness_bound(memory_burden(problem, layout))),
                        layout.shape.layer_shards, layout.shape.replicas * layout.shape.group_size,
                        std::move(layout));
  }
  std::ranges::sort(ranked);
  for (size_t i = 0; i < layouts.size(); ++i) layouts[i] = std::move(std::get<Layout>(ranked[i]));
  return layouts;
}

class FitSearch {
 public:
  FitSearch(const Problem& problem, const LayoutOptions& fixed, int64_t effort)
      : problem_(problem), fixed_(fixed), last_effort_(problem.effort_spent() + effort) {}

  // Leaves out the shapes whose parameters alone pass `most_fullness`.
  std::optional<Fit> run(double most_fullness) && {
    std::vector<Fit> starts;
    for (const Layout& counts : frugal_layouts(problem_, fixed_)) {
      if (best_ && done()) break;
      const double to_beat = std::min(most_fullness, best_ ? best_->fullness.front() : INFINITY);
      const Burden state = state_burden(problem_, counts);
      if (fullness_bound(state) > to_beat ||
          pack(state, fixed_.vocab_shards).least_fullness > to_beat) {
        continue;
      }
      if (auto start = level(packed(problem_, counts, fixed_)))
        starts.push_back(cut_in_time(join_micro_batches(*std::move(start))));
    }
    std::ranges::stable_sort(starts, {}, &Fit::fullness);
    for (const Fit& start : starts) climb(start);
    return std::move(best_);
  }

 private:
  bool done() const { return best_->fits() || problem_.effort_spent() >= last_effort_; }

  // Nothing if the layout is invalid, has been seen, or has more parameters on a device than its
  // rival has bytes.
  std::optional<Fit> judge(const Layout& layout, const Fit* rival) {
    std::optional<Plan> plan = to_plan(problem_, layout);
    if (!plan || (rival && state_fullness(problem_, layout, *plan) > rival->fullness.front()) ||
        !seen_.insert(key_of(layout, *plan)).second) {
      return std::nullopt;
    }
    Fit fit{.layout = layout, .plan = *std::move(plan)};
    fit.peaks = problem_.peak_bytes(fit.plan);
    for (size_t i = 0; i < fit.peaks.size(); ++i) {
      const int64_t usable = usable_bytes(problem_.devices[i], fit.plan.all_reduce);
      fit.fullness.push_back(static_cast<double>(fit.peaks[i]) /
                             static_cast<double>(std::max<int64_t>(usable, 1)));
    }
    std::ranges::sort(fit.fullness, std::greater());
    if (!best_ || fit.fullness < best_->fullness) best_ = fit;
    return fit;
  }

  // Layouts that differ only in their corrections may be the same plan.
  static Layout key_of(Layout layout, const Plan& plan) {
    layout.other_bytes.clear();
    for (const VocabularyShard& shard : plan.shards) {
      layout.other_bytes.push_back(shard.source.end);
      layout.other_bytes.push_back(shard.target.end);
    }
    return layout;
  }

  // Moves rows between the shards by what dry runs find, while that helps.
  std::optional<Fit> level(const Layout& layout, const Fit* rival = nullptr) {
    std::optional<Fit> fit = judge(layout, rival);
    while (fit && !done()) {
      auto next = judge(corrected(problem_, fit->layout, fit->plan, fit->peaks), nullptr);
      if (!next || next->fullness >= fit->fullness) break;
      fit = std::move(next);
    }
    return fit;
  }

  bool take_if_better(Fit& current, const Layout& layout) {
    std::optional<Fit> other = level(layout, &current);
    if (!other || other->fullness >= current.fullness) return false;
    current = *std::move(other);
    return true;
  }

  std::vector<Layout> other_time_chunks(const Layout& layout) const {
    std::vector<Layout> all;
    if (fixed_.time_chunks > 0 || !problem_.training) return all;
    for (int count = 1; count < 2 * problem_.longest; count += std::max(1, count / 2))
      all.emplace_back(layout).time_chunks = std::min(count, problem_.longest);
    return all;
  }

  // On CPUs a step's record takes memory too, and it grows with the micro-batches.
  Fit join_micro_batches(Fit current) {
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
  Fit cut_in_time(Fit current) {
    while (fixed_.time_chunks == 0 && problem_.training && !done() &&
           current.layout.time_chunks < problem_.longest) {
      Layout layout = current.layout;
      layout.time_chunks = std::min(4 * layout.time_chunks, problem_.longest);
      const double before = current.fullness.front();
      if (!take_if_better(current, layout) || current.fullness.front() > 0.99 * before) break;
    }
    return current;
  }

  // Takes any move of a layer or a shard, or number of time chunks, that helps, until none does.
  void climb(Fit current) {
    const LayoutOptions counts_kept{
        .vocab_shards = fixed_.vocab_shards, .micro_batches = 1, .time_chunks = 1};
    for (bool moved = true; moved && !done();) {
      std::vector<Layout> options = neighbours(problem_, current.layout, counts_kept);
      std::erase_if(options, [&](const Layout& layout) {
        return layout.sizing != ShardSizing::kMemory || layout.overlap != current.layout.overlap;
      });
      std::ranges::move(other_time_chunks(current.layout), std::back_inserter(options));
      moved = std::ranges::any_of(
          options, [&](const Layout& layout) { return done() || take_if_better(current, layout); });
    }
  }

  const Problem& problem_;
  const LayoutOptions& fixed_;
  int64_t last_effort_;
  std::set<Layout> seen_;
  std::optional<Fit> best_;
};

}  // namespace

std::optional<Fit> find_fit(const Problem& problem, const LayoutOptions& fixed, int64_t effort) {
  std::optional<Fit> fit = FitSearch(problem, fixed, effort).run(1);
  return fit && fit->fits() ? fit : std::nullopt;
}

Fit nearest_fit(const Problem& problem, const LayoutOptions& fixed) {
  std::optional<Fit> fit = FitSearch(problem, fixed, 3 * kQuickEffort).run(INFINITY);
  if (!fit) throw InputError("no layout gives every device work; leave out --replicas");
  return *std::move(fit);
}

}  // namespace nmt
