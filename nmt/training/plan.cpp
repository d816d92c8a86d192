#include "nmt/config/option_table.h"
#include "nmt/config/settings.h"
#include "nmt/engine/devices.h"
#include "nmt/planning/calibration.h"
#include "placement/trace.h"
#include "src/base/context.h"

namespace nmt {

PlanResult plan(const PlanConfig& config, Logger logger) {
  return CallThread(checked(config).stall_timeout->count(), std::move(logger)).call([config] {
    if (config.trace) check_trace_path(*config.trace);
    Workload workload = synthetic_workload(config);
    workload.cluster = described_cluster(config);
    const std::vector<DeviceSpec> devices =
        config.hardware ? described_hardware(config)
                        : calibrated(with_cudnn(ready_devices(config), *config.lstm_kernel));
    const Placement placement = place(workload, devices, plan_request(config));
    if (config.trace) write_predicted_trace(placement, *config.trace);
    return plan_result(placement);
  });
}

}  // namespace nmt
