#include "nmt/planning/comparison.h"

#include <nlohmann/json.hpp>

#include "nmt/planning/refusal.h"
#include "nmt/planning/report.h"
#include "placement/hardware.h"
#include "src/base/durations.h"
#include "src/base/errors.h"
#include "src/base/units.h"

namespace nmt {
namespace {

using Row = std::vector<std::string>;

// The first and the last column are words, and the others figures.
std::string to_table(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:<{}}", row.front(), widths.front());
    for (size_t i = 1; i + 1 < row.size(); ++i) text += fmt::format("  {:>{}}", row[i], widths[i]);
    text += "  " + row.back() + '\n';
  }
  return text;
}

// A family's name stands for one of its cards, and a renter needs to know which.
std::string full_name(const Hardware& hardware) {
  return as_presets(hardware.devices).value_or(hardware.name);
}

Row row_of(const Hardware& hardware, const PlanReport& report) {
  const double speed = report.step.tokens_per_second();
  const double tokens = speed * report.step.seconds;
  const auto cards = static_cast<double>(hardware.devices.size()) * report.step.plan.processes;
  Row row{
      full_name(hardware), fmt::format("{:.0f}", speed),
      fmt::format("{:.0f} to {:.0f}", tokens / report.most_seconds, tokens / report.least_seconds),
      fmt::format("{:.0f}", speed / cards), format_bytes(report.host_bytes)};
  if (report.run) {
    row.insert(row.end(), {format_time(report.run->epoch_seconds), format_time(report.run->seconds),
                           fmt::format("{:.1f}", cards * report.run->seconds / 3600)});
  }
  row.push_back(describe_layout(report.step.plan));
  return row;
}

PlanResult compare(const std::vector<Hardware>& candidates, const Workload& workload,
                   const PlanRequest& request, const std::optional<Path>& trace) {
  const std::optional<Course>& course = request.advice.course;
  std::vector<Row> rows{{"hardware", "tokens/s", "range", "for each GPU", "host memory"}};
  if (course) rows.front().insert(rows.front().end(), {"epoch", "run", "GPU-hours"});
  rows.front().emplace_back("plan");
  OrderedJson list = OrderedJson::array();
  std::optional<Placement> fastest;
  PlanReport best;
  for (const Hardware& hardware : candidates) {
    std::optional<Placement> placement;
    try {
      placement = try_to_place(workload, hardware.devices, request);
    } catch (const InputError& error) {
      throw InputError("on {}: {}", hardware.name, error.what());
    }
    list.push_back({{"hardware", hardware.name}, {"fits", placement.has_value()}});
    if (!placement) {
      Row& row = rows.emplace_back(rows.front().size(), "-");
      row.front() = full_name(hardware);
      row.back() = "does not fit";
      continue;
    }
    const PlanReport report = forecast(*placement, course);
    rows.push_back(row_of(hardware, report));
    list.back().update(to_json(report, *placement));
    if (fastest && report.step.seconds >= best.step.seconds) continue;
    fastest = placement;
    best = report;
  }
  if (!fastest) {
    throw OutOfMemory("none of these is enough. On {}, {}", candidates.back().name,
                      explain_misfit(workload, candidates.back().devices, request));
  }
  if (trace) write_predicted_trace(*fastest, *trace);
  return {best.step.seconds, best.step.tokens_per_second(),
          fmt::format("{}\n{}\nThese are estimates. Plan one of them alone for its report and its "
                      "advice.{}\n",
                      describe_job(workload), to_table(rows),
                      trace ? " The trace is the fastest one's." : ""),
          to_ordered_text({{"candidates", list}}, 2) + '\n', drawing_of(*fastest)};
}

}  // namespace

PlanResult plan_on(const std::vector<Hardware>& candidates, const Workload& workload,
                   const PlanRequest& request, const std::optional<Path>& trace) {
  if (candidates.size() > 1) return compare(candidates, workload, request, trace);
  const Placement placement = place(workload, candidates.front().devices, request);
  if (trace) write_predicted_trace(placement, *trace);
  return plan_result(placement, request.advice.course);
}

}  // namespace nmt
