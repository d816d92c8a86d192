#include "src/backends/selection.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <map>
#include <string_view>

#include "src/base/errors.h"
#include "src/base/log.h"
#include "src/base/range.h"
#include "src/base/units.h"
#include "src/cpu/cpu.h"
#include "src/cpu/host.h"
#include "src/cuda/cuda.h"

namespace nmt {
namespace {

std::optional<int> parse_ordinal(std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || value < 0) return std::nullopt;
  return value;
}

// Appends the devices of one item, such as cuda:2 or cpu:0-3.
void parse_item(std::string_view item, std::vector<DeviceSpec>& devices) {
  const size_t colon = std::min(item.find(':'), item.size());
  const auto* const kind = std::ranges::find(kDeviceKindNames, item.substr(0, colon));
  const std::string_view numbers = colon < item.size() ? item.substr(colon + 1) : "0";
  const size_t dash = numbers.find('-');
  const auto first = parse_ordinal(numbers.substr(0, dash));
  const auto last =
      dash == std::string_view::npos ? first : parse_ordinal(numbers.substr(dash + 1));
  if (kind == kDeviceKindNames.end() || !first || !last || *last < *first) {
    throw InputError(
        "--devices: '{}' is not a device; write auto, cpu:0, cpu:0-3, cuda:0-7 or "
        "cuda:0,cuda:2",
        item);
  }
  if (*last >= kMaxDevices || std::ssize(devices) + *last - *first >= kMaxDevices) {
    throw InputError("--devices: at most {} devices are supported, numbered from 0", kMaxDevices);
  }
  for (int ordinal = *first; ordinal <= *last; ++ordinal) {
    devices.push_back(
        {.kind = static_cast<DeviceKind>(kind - kDeviceKindNames.begin()), .ordinal = ordinal});
  }
}

std::string automatic_devices(const DeviceOptions& options) {
  const size_t gpus = options.precision == Precision::kInt8 ? 0 : cuda::survey().gpus.size();
  if (gpus == 0) return "cpu:0";
  try {
    cuda::load_cublas();
  } catch (const Error& error) {
    warn("the GPUs stay idle and the CPU is used: {}", error.what());
    return "cpu:0";
  }
  return fmt::format("cuda:0-{}", std::min<size_t>(gpus, options.most_gpus) - 1);
}

std::vector<DeviceSpec> parse_devices(std::string text) {
  std::erase(text, ' ');
  std::vector<DeviceSpec> devices;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    parse_item(std::string_view(text).substr(start, end - start), devices);
    start = end + 1;
  }
  for (const DeviceSpec& device : devices) {
    if (device.kind != devices[0].kind) {
      throw InputError("--devices mixes {} and {}; name only GPUs or only CPU devices",
                       devices[0].name(), device.name());
    }
  }
  return devices;
}

void keep_own_gpus(const DeviceOptions& options, std::vector<DeviceSpec>& devices) {
  const size_t visible = options.local_count > 1 ? cuda::survey().gpus.size() : 0;
  if (visible == 0) return;
  if (visible == 1 && devices.size() == 1) return;  // Its own, or else one that all share.
  if (options.gpus_divided) {
    // A list that is too long for what this process sees was written for the whole host.
    if (devices.size() != visible * options.local_count) return;
    devices.resize(visible);
    for (size_t i = 0; i < visible; ++i) devices[i].ordinal = static_cast<int>(i);
    return;
  }
  if (devices.size() % options.local_count != 0) {
    throw InputError(
        "the {} processes on this host cannot share {} GPU(s) equally; change the launcher's -n, "
        "or --devices",
        options.local_count, devices.size());
  }
  const Range own = Range{0, std::ssize(devices)}.part(options.local_index, options.local_count);
  devices = {devices.begin() + own.begin, devices.begin() + own.end};
}

cpu::Host share_of_host(const DeviceOptions& options) {
  const cpu::Cpus own = cpu::allowed_cpus();
  std::vector<cpu::Cpus> others = options.others_cpus;
  others.resize(options.local_count - 1, own);
  return cpu::survey(own, others);
}

void describe_cpus(const DeviceOptions& options, std::vector<DeviceSpec>& devices) {
  const Precision precision = options.precision.value_or(Precision::kFp32);
  if (precision == Precision::kTf32 || precision == Precision::kFp16) {
    throw InputError("--precision {} is for GPUs; on CPU devices give fp32, bf16 or auto",
                     name_of(precision));
  }
  const cpu::Host host = share_of_host(options);
  const int64_t count = std::ssize(devices);
  const Range threads{0,
                      std::max<int64_t>(options.threads > 0 ? options.threads : host.cores, count)};
  for (int64_t i = 0; i < count; ++i) {
    DeviceSpec& device = devices[i];
    device.model = host.model;
    device.precision = precision;
    device.threads = static_cast<int>(threads.part(i, count).size());
    device.host_threads = static_cast<int>(threads.size());
    device.host_memory = cpu::memory_for_pools(host.free_memory, count, threads.size());
    device.memory_available = device.host_memory / count;
    device.memory_limit = std::llround(options.memory_fraction * host.memory) / count;
    device.speeds = {.flops = 75e9 * device.threads,
                     .vector_flops = 50e9 * device.threads,
                     .memory_bandwidth = 20e9 * device.threads,
                     .factor_bandwidth = 10e9 * device.threads,
                     .launch_seconds = 2e-6,
                     .link_bandwidth = 10e9,
                     .outer_bandwidth = 10e9,
                     .link_latency = 5e-6};
  }
}

// Tensor cores came with Volta, and those for tf32 and bf16 with Ampere.
int least_capability(Precision precision) {
  return precision == Precision::kFp32 ? 0 : precision == Precision::kFp16 ? 70 : 80;
}

Precision fastest_precision(int capability) {
  for (const Precision precision : {Precision::kBf16, Precision::kFp16}) {
    if (capability >= least_capability(precision)) return precision;
  }
  return Precision::kFp32;
}

void describe_gpus(const DeviceOptions& options, std::vector<DeviceSpec>& devices) {
  if (options.precision == Precision::kInt8)
    throw InputError("--precision int8 is for CPUs; give --devices cpu:0, or --precision auto");
  const cuda::Survey survey = cuda::survey();
  std::map<int, int> sharers;
  int oldest = INT_MAX;  // compute capability
  for (const DeviceSpec& device : devices) {
    if (survey.gpus.empty()) {
      throw InputError(
          "--devices names {}, but no GPU is visible: {}. --devices cpu:0 uses the CPU",
          device.name(), survey.why_none);
    }
    if (device.ordinal >= std::ssize(survey.gpus)) {
      std::string visible;
      for (size_t i = 0; i < survey.gpus.size(); ++i) {
        visible += fmt::format("{}cuda:{} ({})", i > 0 ? ", " : "", i, survey.gpus[i].model);
      }
      throw InputError(
          "--devices names {}, but the only visible GPUs are {}; they are numbered "
          "after CUDA_VISIBLE_DEVICES",
          device.name(), visible);
    }
    ++sharers[device.ordinal];
    const cuda::Gpu& gpu = survey.gpus[device.ordinal];
    oldest = std::min(oldest, gpu.capability);
    if (options.precision && gpu.capability < least_capability(*options.precision)) {
      throw InputError("--precision {}: {} ({}) has no tensor cores for it; give {} or auto",
                       name_of(*options.precision), device.name(), gpu.model,
                       name_of(fastest_precision(gpu.capability)));
    }
  }
  const cpu::Host host = share_of_host(options);
  for (DeviceSpec& device : devices) {
    const cuda::Gpu& gpu = survey.gpus[device.ordinal];
    const bool all_share = survey.gpus.size() == 1 && !options.gpus_divided;
    const int count = sharers[device.ordinal] * (all_share ? options.local_count : 1);
    device.model = gpu.model;
    device.peer_access = options.peer_access;
    device.island = device.ordinal;
    for (const int peer : gpu.peers) device.island = std::min(device.island, peer);
    device.precision = options.precision.value_or(fastest_precision(oldest));
    device.memory_available =
        std::max<int64_t>(0, cuda::free_memory(device.ordinal) / count - kGpuLibraryBytes);
    device.memory_limit = std::llround(options.memory_fraction * gpu.memory) / count;
    device.host_threads = options.threads > 0 ? options.threads : host.cores;
    device.host_memory = std::max<int64_t>(0, host.free_memory - kHostLibraryBytes);
    device.speeds = {.flops = 100e12,
                     .vector_flops = 15e12,
                     .memory_bandwidth = 1.3e12,
                     .factor_bandwidth = 1.3e12,
                     .launch_seconds = 5e-6,
                     .link_bandwidth = 25e9,
                     .outer_bandwidth = 10e9,
                     .link_latency = 10e-6,
                     .product_latency = 5e-6};
  }
}

}  // namespace

void check_device_list(const std::string& list) {
  if (list != "auto") parse_devices(list);
}

void apply_memory_limits(const std::vector<int64_t>& limits, std::vector<DeviceSpec>& devices) {
  if (limits.size() > 1 && limits.size() != devices.size()) {
    throw InputError("--memory-limit has {} values for {} devices; give one, or one for each",
                     limits.size(), devices.size());
  }
  for (size_t i = 0; i < devices.size(); ++i) {
    int64_t& limit = devices[i].memory_limit;
    limit = std::min(limit, devices[i].memory_available);
    if (!limits.empty()) limit = std::min(limit, limits[i % limits.size()]);
  }
}

std::vector<DeviceSpec> select_devices(const DeviceOptions& options) {
  cpu::unpin_thread();
  std::vector<DeviceSpec> devices =
      parse_devices(options.devices == "auto" ? automatic_devices(options) : options.devices);
  switch (devices[0].kind) {
    case DeviceKind::kCpu:
      describe_cpus(options, devices);
      break;
    case DeviceKind::kCuda:
      keep_own_gpus(options, devices);
      describe_gpus(options, devices);
      break;
  }
  apply_memory_limits(options.memory_limits, devices);
  return devices;
}

}  // namespace nmt
