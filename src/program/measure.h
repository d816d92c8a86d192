// Short measurements of the devices that are present. All work at once, as they would in a step.
#pragma once

#include <vector>

#include "src/device/spec.h"

namespace nmt {

// Takes a second or two, and kMeasuringBytes of each device's memory.
std::vector<Speeds> measure_speeds(const std::vector<DeviceSpec>& specs);
constexpr int64_t kMeasuringBytes = int64_t{256} << 20;

// The devices' best combined rate, in operations a second, on one large matrix product each, or
// on a smaller one if their limits demand it.
double measure_matrix_ceiling(const std::vector<DeviceSpec>& specs);

}  // namespace nmt
