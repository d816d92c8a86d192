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
    std::vector<Hardware> candidates = described_hardware(config);
    if (candidates.empty())
      candidates = {{"", calibrated(with_cudnn(ready_devices(config), *config.lstm_kernel))}};
    PlanRequest request = plan_request(config);
    request.advice.for_report = true;
    return plan_on(candidates, workload, request, config.trace);
  });
}

}  // namespace nmt
