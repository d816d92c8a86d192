#include "nmt/engine/devices.h"
#include "nmt/options/option_table.h"
#include "nmt/planning/calibration.h"
#include "nmt/training/settings.h"
#include "placement/trace.h"
#include "src/base/context.h"

namespace nmt {

PlanResult plan(const PlanConfig& config, Logger logger) {
  const PlanConfig checked = overlay(PlanConfig(), config);
  return CallThread(checked.stall_timeout->count(), std::move(logger)).call([checked] {
    if (checked.trace) check_trace_path(*checked.trace);
    Workload workload = synthetic_workload(checked);
    workload.cluster = described_cluster(checked);
    const std::vector<DeviceSpec> devices =
        checked.hardware ? described_hardware(checked)
                         : calibrated(with_cudnn(ready_devices(checked), *checked.lstm_kernel));
    const Placement placement = place(workload, devices, plan_request(checked));
    if (checked.trace) write_predicted_trace(placement, *checked.trace);
    return plan_result(placement);
  });
}

}  // namespace nmt
