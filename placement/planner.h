// The search for the fastest plan that fits. One climber improves (overflow, seconds): first from
// the packer's layouts until one fits, and then from those that are likely to be fast.
#pragma once

#include "placement/layout.h"

namespace nmt {

// A layout with what its dry run found.
struct PlanEstimate {
  Layout layout;
  Plan plan;
  double seconds = 0;            // not yet known to find_fit and nearest_fit
  std::vector<int64_t> peaks;    // by device
  std::vector<double> fullness;  // each peak over its limit, in descending order
  int64_t overflow = 0;          // bytes over the limits, all told

  bool fits() const { return overflow == 0; }
};

// In tasks of dry runs; a million take about two seconds. A search with less effort is the start
// of one with more, so it never finds a fit that the other misses.
constexpr int64_t kFullEffort = 500'000;
constexpr int64_t kQuickEffort = 30'000;
constexpr int64_t kLeastEffort = 0;

// One device has nothing to gain from a search but room.
inline int64_t effort_for(const std::vector<DeviceSpec>& devices) {
  return devices.size() == 1 ? kFullEffort / 50 : kFullEffort;
}

// Any layout that fits, however slow. It tries every number of replicas and group size whose
// parameters can be packed at all. Throws InputError if `fixed` allows no plan.
std::optional<PlanEstimate> find_fit(const Problem& problem, const LayoutOptions& fixed,
                                     int64_t effort);
// For a problem that does not fit: a layout that comes near.
PlanEstimate nearest_fit(const Problem& problem, const LayoutOptions& fixed);

// The best plan found for each shape that was tried, the best of all first; none if find_fit finds
// none. With kLeastEffort it stops at the first that fits.
std::vector<PlanEstimate> search_plans(const Problem& problem, const LayoutOptions& fixed,
                                       int64_t effort);

int64_t overflow_bytes(const Problem& problem, const Plan& plan, const std::vector<int64_t>& peaks);

}  // namespace nmt
