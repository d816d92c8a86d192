#include "nmt/planning/calibration.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <utility>

#include "nmt/planning/dry_run.h"
#include "src/base/errors.h"
#include "src/base/files.h"
#include "src/base/log.h"
#include "src/base/random.h"
#include "src/cpu/host.h"
#include "src/cuda/cuda.h"
#include "src/program/measure.h"

namespace nmt {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// Named after all that the speeds depend on. Empty if the user has no home.
Path cache_file(const std::vector<DeviceSpec>& devices) {
  const cpu::Host host = cpu::survey();
  std::string key = fmt::format("{} {} {} {}", NMT_VERSION, host.model, host.features, host.cores);
  key += ' ' + environment("ONEDNN_MAX_CPU_ISA");
  if (devices.front().kind == DeviceKind::kCuda) {
    for (const cuda::Gpu& gpu : cuda::survey().gpus) key += ' ' + gpu.uuid;
  }
  for (const DeviceSpec& device : devices) {
    key += fmt::format(" {} {} {} {} {} {}", device.name(), device.model, device.threads,
                       name_of(device.precision), device.island, device.peer_access);
  }
  const Path cache = environment("XDG_CACHE_HOME");
  const Path home = environment("HOME");
  if (cache.empty() && home.empty()) return {};
  return (cache.empty() ? home / ".cache" : cache) / "nmt_train" /
         fmt::format("speeds-{:016x}.txt", derive_key(0, key));
}

// A line for each device, then the correction if there is one. Nothing if the file is missing or
// damaged.
std::vector<Speeds> load(const Path& path, size_t count) {
  std::ifstream file(path);
  std::vector<Speeds> all;
  for (std::string line; all.size() < count;) {
    const std::optional<Speeds> speeds =
        std::getline(file, line) ? parse_speeds(line) : std::nullopt;
    if (!speeds) return {};
    all.push_back(*speeds);
  }
  if (double correction = 0; file >> correction && correction > 1e-4 && correction < 1e4) {
    for (Speeds& speeds : all) {
      speeds.correction = correction;
      speeds.error = 0.1;
    }
  }
  return all;
}

void store(const Path& path, const std::vector<Speeds>& all) {
  if (path.empty()) return;
  std::string text;
  for (const Speeds& speeds : all) text += format_speeds(speeds) + '\n';
  if (all.front().correction != 1) text += fmt::format("{}\n", all.front().correction);
  try {
    create_folders(path.parent_path());
    write_file(path, text);
  } catch (const Error& error) {
    warn("the devices' speeds could not be kept for next time: {}", error.what());
  }
}

// Those of the other precisions were probably measured at the same busy time.
void forget(std::vector<DeviceSpec> devices) {
  using enum Precision;
  for (const Precision precision : {kFp32, kTf32, kBf16, kFp16}) {
    for (DeviceSpec& device : devices) device.precision = precision;
    std::error_code ignored;
    std::filesystem::remove(cache_file(devices), ignored);
  }
}

// Devices of one kind differ only by the noise of the moment, which would unbalance a plan.
std::vector<Speeds> evened_out(const std::vector<Speeds>& measured,
                               const std::vector<DeviceSpec>& devices) {
  std::vector<Speeds> even(measured.size());
  for (size_t i = 0; i < devices.size(); ++i) {
    const auto alike = [&](const DeviceSpec& other) {
      return other.model == devices[i].model && other.threads == devices[i].threads;
    };
    const auto count = static_cast<double>(std::ranges::count_if(devices, alike));
    for (size_t other = 0; other < devices.size(); ++other) {
      for (const auto field : kMeasuredSpeeds)
        even[i].*field += alike(devices[other]) ? measured[other].*field / count : 0;
    }
    even[i].product_latency = even[i].launch_seconds;
  }
  return even;
}

}  // namespace

std::vector<DeviceSpec> calibrated(std::vector<DeviceSpec> devices, Measure when) {
  const auto adopt = [&](const std::vector<Speeds>& speeds) {
    for (size_t i = 0; i < speeds.size(); ++i) devices[i].speeds = speeds[i];
  };
  const Path path = cache_file(devices);
  const std::vector<Speeds> kept = load(path, devices.size());
  adopt(kept);
  const auto is_small = [](const DeviceSpec& device) {
    return device.memory_limit < kMeasuringBytes;
  };
  // The cap comes first.
  if (when == Measure::kNever || std::ranges::any_of(devices, is_small)) return devices;
  if (!kept.empty()) {
    if (when == Measure::kIfUnknown || !are_faster_than_measured(devices)) return devices;
    forget(devices);
  }
  const std::vector<Speeds> measured = evened_out(measure_speeds(devices), devices);
  store(path, measured);
  adopt(measured);
  return devices;
}

void StepTimes::add(const Schedule& step, double seconds) {
  constexpr double kShortest = 5e-3;  // Shorter steps time the threads' waking more than the work.
  const double predicted = uncorrected_seconds(step);
  if (predicted >= kShortest) ratios_.push_back(seconds / predicted);
}

void StepTimes::correct(const std::vector<DeviceSpec>& devices) {
  std::vector<double> ratios = std::exchange(ratios_, {});
  if (ratios.empty()) return;
  const Path path = cache_file(devices);
  std::vector<Speeds> kept = load(path, devices.size());
  if (!std::ranges::equal(kept, devices, {}, format_speeds,
                          [](const DeviceSpec& device) { return format_speeds(device.speeds); })) {
    return;
  }
  std::ranges::sort(ratios);
  const double median = (ratios[ratios.size() / 2] + ratios[(ratios.size() - 1) / 2]) / 2;
  constexpr double kMostNoise = 1.5;
  double& correction = kept.front().correction;
  const bool is_noise =
      correction != 1 && std::max(median / correction, correction / median) < kMostNoise;
  correction = is_noise ? (2 * correction + median) / 3 : median;
  store(path, kept);
}

}  // namespace nmt
