// The figures that predicted and measured steps have in common.
#pragma once

#include "nmt/model/model.h"
#include "nmt/planning/planning.h"

namespace nmt {

// The model and the batch, a line each; and those with the hardware.
std::string describe_job(const Workload& workload);
std::string describe_workload(const Placement& placement);

// With the plan, as `plan --json` prints it.
OrderedJson to_json(const PlanReport& report, const Placement& placement);
// It gives the predicted step as SVG.
std::function<std::string()> drawing_of(const Placement& placement);

// For a step on the typical batch. The peaks are the planned ones.
StepReport step_report(const Placement& placement, const Model& model, const Program& program,
                       const Timeline& timeline, const Omitted& omitted = {});

}  // namespace nmt
