// Short measurements of the devices that are present. All work at once, as they would in a step.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/device/spec.h"

namespace nmt {

inline constexpr std::array kMeasuredSpeeds = {&Speeds::flops,
                                               &Speeds::vector_flops,
                                               &Speeds::memory_bandwidth,
                                               &Speeds::factor_bandwidth,
                                               &Speeds::launch_seconds,
                                               &Speeds::link_bandwidth,
                                               &Speeds::outer_bandwidth,
                                               &Speeds::link_latency,
                                               &Speeds::host_link_bandwidth,
                                               &Speeds::host_memory_bandwidth};

// Takes a second or two, and kMeasuringBytes of each device's memory.
std::vector<Speeds> measure_speeds(const std::vector<DeviceSpec>& specs);
constexpr int64_t kMeasuringBytes = int64_t{256} << 20;

// Whether a tenth of a second's work runs much faster than the devices' speeds predict, as it does
// if they were measured on a busy machine.
bool are_faster_than_measured(const std::vector<DeviceSpec>& specs);

// The rates and latencies as a line of numbers, and back. Nothing if the line is damaged.
std::string format_speeds(const Speeds& speeds);
std::optional<Speeds> parse_speeds(const std::string& line);

// The devices' best combined rate, in operations a second, on one large matrix product each, or
// on a smaller one if their limits demand it.
double measure_matrix_ceiling(const std::vector<DeviceSpec>& specs);

}  // namespace nmt
