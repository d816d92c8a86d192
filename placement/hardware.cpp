#include "placement/hardware.h"

#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <set>

#include "src/base/errors.h"
#include "src/base/files.h"
#include "src/base/nearest.h"
#include "src/base/yaml.h"
#include "src/program/measure.h"

namespace nmt {
namespace {

constexpr double kUnmeasuredError = 0.5;
constexpr double kNetworkGbps = 12.5;  // 100 Gbit/s
constexpr double kSlowestPcieGbps = 16, kFastestPcieGbps = 64;

// What a card achieves, fitted to other people's timings. The defaults are a middling card's.
struct Achieved {
  double product_microseconds = 6;
  double arithmetic = 0.75;         // share of the tensor cores' peak
  double memory = 0.85;             // share of the peak bandwidth, in products
  double error = kUnmeasuredError;  // of 16-bit products not fitted to, at the 90th percentile
  const char* measured_by = "";
  double fp32_arithmetic = 0.75;
  double nvlink = 0.75;  // share of the peak
  double link_microseconds = 6;
};

// Vendors' peak figures: dense TFLOP/s with fp32 accumulation, and GB/s each way.
struct Gpu {
  std::string name;
  double memory_gib = 0;  // what programs can use of it
  double memory_gbps = 0;
  double fp32_tflops = 0;
  double tf32_tflops = 0;  // 0: it has none
  double bf16_tflops = 0;
  double fp16_tflops = 0;
  double link_gbps = 0;
  double outer_link_gbps = kNetworkGbps;
  Achieved achieved;
};

// clang-format off
const std::vector<Gpu>& presets() {
  constexpr Achieved kT4     {7.45, 0.633, 0.934, 0.15, "NVIDIA (DeepBench)", 0.436};
  constexpr Achieved kV100   {6.92, 0.835, 0.705, 0.29, "NVIDIA (DeepBench)", 0.859};
  constexpr Achieved kA100   {5.78, 0.717, 0.703, 0.21, "NVIDIA (aiconfigurator) and Vidur", 0.89, 0.717, 8.75};
  constexpr Achieved kH100   {4.15, 0.708, 0.852, 0.26, "NVIDIA (aiconfigurator) and Vidur", 0.749, 0.784, 4.46};
  constexpr Achieved kH200   {3.96, 0.761, 0.854, 0.24, "NVIDIA (aiconfigurator)", 0.749, 0.796, 4.51};
  constexpr Achieved kL40s   {0.82, 0.589, 0.783, 0.48, "NVIDIA (aiconfigurator)"};
  constexpr Achieved kA40    {4.44, 0.760, 0.774, 0.18, "Vidur"};
  constexpr Achieved kA6000  {7.50, 0.671, 1.000, 0.15, "KAIST (LLMServingSim)"};
  constexpr Achieved kRtx3090{8.83, 0.842, 0.821, 0.21, "KAIST (LLMServingSim)"};
  constexpr Achieved kRtx4090{7.58, 0.986, 0.961, 0.09, "KAIST (LLMServingSim)"};
  // The two dies of a K80 share one PCIe slot, and an RTX 4090's copies pass through the host.
  static const std::vector<Gpu> all = {
    {"k80", 11439.0 / 1024, 240, 2.8, 0, 0, 0, 8},
    {"t4",        14.7,  300,  8.1,  0,    0,     65,    16,  kNetworkGbps, kT4},
    {"v100-16gb", 15.7,  900,  15.7, 0,    0,     125,   150, kNetworkGbps, kV100},
    {"v100-32gb", 31.7,  900,  15.7, 0,    0,     125,   150, kNetworkGbps, kV100},
    {"a10",       22,    600,  31.2, 62.5, 125,   125,   32},
    {"a40",       44.3,  696,  37.4, 74.8, 149.7, 149.7, 32,  kNetworkGbps, kA40},
    {"a6000",     47.4,  768,  38.7, 77.4, 154.8, 154.8, 32,  kNetworkGbps, kA6000},
    {"a100-40gb", 39.4,  1555, 19.5, 156,  312,   312,   300, kNetworkGbps, kA100},
    {"a100-80gb", 79.1,  2039, 19.5, 156,  312,   312,   300, kNetworkGbps, kA100},
    {"l4",        22,    300,  30.3, 60,   121,   121,   32,  kNetworkGbps, {.fp32_arithmetic = 0.294}},
    {"l40s",      44.3,  864,  91.6, 183,  362,   362,   32,  kNetworkGbps, kL40s},
    {"rtx3090",   23.5,  936,  35.6, 35.6, 71,    71,    32,  kNetworkGbps, kRtx3090},
    {"rtx4090",   23.5,  1008, 82.6, 82.6, 165,   165,   16,  kNetworkGbps, kRtx4090},
    {"h100",      79.1,  3350, 66.9, 495,  989,   989,   450, kNetworkGbps, kH100},
    {"h200",      139.7, 4800, 66.9, 495,  989,   989,   450, kNetworkGbps, kH200}};
  return all;
}
// clang-format on

// GPUs of one kind with direct links to each other.
struct Island {
  Gpu gpu;
  int count = 1;
};

const Gpu& find_preset(std::string name) {
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  std::vector<std::string_view> names;
  for (const Gpu& gpu : presets()) {
    // A family's name stands for its smallest card.
    if (gpu.name == name || gpu.name.starts_with(name + "-")) return gpu;
    names.push_back(gpu.name);
  }
  const std::string hint = did_you_mean(name, names);
  throw InputError(
      "there is no preset '{}'{} The presets are {}, and a .yaml file can describe any other "
      "NVIDIA GPU",
      name, hint.empty() ? "." : hint, fmt::join(names, ", "));
}

std::vector<Island> parse_presets(const std::string& text) {
  std::vector<Island> islands;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find('+', start), text.size());
    std::string name = text.substr(start, end - start);
    int count = 1;
    const size_t digits = name.find_first_not_of("0123456789");
    if (digits > 0 && digits < 7 && name[digits] == 'x') {
      count = std::stoi(name);
      name.erase(0, digits + 1);
    }
    if (count < 1 || count > kMaxDevices) {
      throw InputError("the number of GPUs should be at least 1 and at most {}", kMaxDevices);
    }
    for (; count > 0; count -= kGpusPerHost)
      islands.push_back({find_preset(name), std::min(count, kGpusPerHost)});
    start = end + 1;
  }
  return islands;
}

double number(const YAML::Node& node, const std::string& key, double least, double most) {
  double value = NAN;
  if (!YAML::convert<double>::decode(node, value) || !(value >= least && value <= most)) {
    throw InputError("line {}: {} should be a number from {} to {}", node.Mark().line + 1, key,
                     least, most);
  }
  return value;
}

Island parse_entry(const YAML::Node& entry) {
  static const std::vector<std::pair<std::string, double Gpu::*>> figures = {
      {"memory_gib", &Gpu::memory_gib},   {"memory_gbps", &Gpu::memory_gbps},
      {"fp32_tflops", &Gpu::fp32_tflops}, {"tf32_tflops", &Gpu::tf32_tflops},
      {"bf16_tflops", &Gpu::bf16_tflops}, {"fp16_tflops", &Gpu::fp16_tflops},
      {"link_gbps", &Gpu::link_gbps},     {"outer_link_gbps", &Gpu::outer_link_gbps}};
  const auto is_optional = [](double Gpu::*figure) {
    return figure == &Gpu::tf32_tflops || figure == &Gpu::bf16_tflops ||
           figure == &Gpu::fp16_tflops;
  };
  const int line = entry.Mark().line + 1;
  if (!entry.IsMap()) throw InputError("line {}: an entry should have names and values", line);

  Island island{entry["preset"] ? find_preset(entry["preset"].Scalar()) : Gpu{.name = "GPU"}};
  std::set<std::string> seen;
  for (const auto& item : entry) {
    const std::string key = item.first.Scalar();
    const int key_line = item.first.Mark().line + 1;
    if (!seen.insert(key).second) throw InputError("line {}: {} is repeated", key_line, key);
    const auto figure =
        std::find_if(figures.begin(), figures.end(), [&](const auto& f) { return f.first == key; });
    if (figure != figures.end()) {
      island.gpu.*figure->second =
          number(item.second, key, is_optional(figure->second) ? 0 : 0.001, 1e6);
    } else if (key == "count") {
      const double count = number(item.second, key, 1, kMaxDevices);
      island.count = static_cast<int>(count);
      if (island.count != count) throw InputError("line {}: count should be whole", key_line);
    } else if (key == "name") {
      island.gpu.name = item.second.Scalar();
      std::erase_if(island.gpu.name, [](char letter) {
        return std::iscntrl(static_cast<unsigned char>(letter)) != 0;
      });
    } else if (key != "preset") {
      std::vector<std::string_view> known = {"preset", "name", "count"};
      for (const auto& other : figures) known.emplace_back(other.first);
      const std::string hint = did_you_mean(key, known);
      throw InputError("line {}: unknown name '{}'{} The names are {}", key_line, key,
                       hint.empty() ? "." : hint, fmt::join(known, ", "));
    }
  }
  for (const auto& [key, figure] : figures) {
    if (island.gpu.*figure == 0 && !is_optional(figure))
      throw InputError("line {}: give {} or a preset", line, key);
  }
  return island;
}

std::vector<Island> read_islands(const Path& path) {
  const MappedFile file(path);
  if (std::ssize(file.bytes()) > kMiB)
    throw InputError("it is over 1 MiB, which no hardware file is");
  const YAML::Node root = parse_yaml(std::string(file.bytes()), "the file", "'gpus:' and a list");
  try {
    if (!root.IsMap() || root.size() != 1 || !root["gpus"] || !root["gpus"].IsSequence() ||
        root["gpus"].size() == 0) {
      throw InputError("it should hold just 'gpus:' and a list under that");
    }
    std::vector<Island> islands;
    for (const auto& entry : root["gpus"]) islands.push_back(parse_entry(entry));
    return islands;
  } catch (const YAML::Exception& error) {
    throw InputError("line {}: {}", error.mark.line + 1, error.msg);
  }
}

double tflops_in(const Gpu& gpu, Precision precision) {
  return std::array{gpu.fp32_tflops, gpu.tf32_tflops, gpu.bf16_tflops, gpu.fp16_tflops}.at(
      static_cast<size_t>(precision));
}

Precision choose_precision(const std::vector<Island>& islands, std::optional<Precision> wanted) {
  for (const Precision precision :
       {Precision::kBf16, Precision::kFp16, Precision::kFp32, Precision::kTf32}) {
    const auto has_it = [&](const Island& island) { return tflops_in(island.gpu, precision) > 0; };
    if (wanted.value_or(precision) == precision &&
        std::all_of(islands.begin(), islands.end(), has_it))
      return precision;
  }
  throw InputError("not all of these GPUs can compute in {}; give --precision auto",
                   name_of(*wanted));
}

// Published collectives over PCIe reach from 4% to 74% of its peak; a third is a guess.
Speeds speeds_of(const Gpu& gpu, Precision precision) {
  const Achieved& achieved = gpu.achieved;
  const bool pcie = gpu.link_gbps <= kFastestPcieGbps;
  const double link = 1e9 * gpu.link_gbps * (pcie ? 1.0 / 3 : achieved.nvlink);
  const double arithmetic =
      precision == Precision::kFp32 ? achieved.fp32_arithmetic : achieved.arithmetic;
  return {
      .flops = 1e12 * arithmetic * tflops_in(gpu, precision),
      .vector_flops = 0.5e12 * gpu.fp32_tflops,
      .memory_bandwidth = 0.9e9 * gpu.memory_gbps,
      .factor_bandwidth = 1e9 * achieved.memory * gpu.memory_gbps,
      .launch_seconds = 5e-6,
      .link_bandwidth = link,
      .outer_bandwidth = std::min(link, 0.8e9 * gpu.outer_link_gbps),
      .link_latency = 1e-6 * achieved.link_microseconds,
      .product_latency = 1e-6 * achieved.product_microseconds,
      .host_link_bandwidth = 0.75e9 * (pcie ? gpu.link_gbps : kSlowestPcieGbps),
      .error = storage_type(precision) == DataType::kFloat32 ? kUnmeasuredError : achieved.error,
      .link_spread = pcie ? 3 : 1.2};
}

std::vector<DeviceSpec> to_devices(const std::vector<Island>& islands,
                                   const DeviceOptions& options) {
  const Precision precision = choose_precision(islands, options.precision);
  std::vector<DeviceSpec> devices;
  for (int island = 0; island < std::ssize(islands); ++island) {
    const Gpu& gpu = islands[island].gpu;
    const int64_t memory = std::llround(gpu.memory_gib * kGiB);
    for (int i = 0; i < islands[island].count; ++i) {
      if (devices.size() == kMaxDevices)
        throw InputError("at most {} GPUs are supported", kMaxDevices);
      devices.push_back(
          {.kind = DeviceKind::kCuda,
           .ordinal = static_cast<int>(devices.size()),
           .model = gpu.name,
           .memory_limit = std::llround(options.memory_fraction * static_cast<double>(memory)),
           .memory_available = std::max<int64_t>(
               0, memory - kGpuContextBytes - kGpuLibraryBytes - kDescribedMarginBytes),
           .precision = precision,
           .peer_access = options.peer_access,
           .speeds = speeds_of(gpu, precision),
           .island = island,
           .described = true});
      if (options.host_memory)
        devices.back().host_memory = std::max<int64_t>(0, *options.host_memory - kHostLibraryBytes);
    }
  }
  return devices;
}

}  // namespace

std::vector<DeviceSpec> described_devices(const std::string& description,
                                          const DeviceOptions& options) {
  const bool is_file = description.ends_with(".yaml") || description.ends_with(".yml") ||
                       description.find('/') != std::string::npos;
  std::vector<DeviceSpec> devices;
  try {
    devices = to_devices(is_file ? read_islands(description) : parse_presets(description), options);
  } catch (const InputError& error) {
    throw InputError("--hardware {}: {}", description, error.what());
  }
  apply_memory_limits(options.memory_limits, devices);
  return devices;
}

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const Gpu& gpu : presets()) names.push_back(gpu.name);
  return names;
}

std::optional<std::string> as_presets(const std::vector<DeviceSpec>& devices) {
  const DeviceSpec& first = devices.front();
  const auto preset = std::ranges::find(presets(), first.model, &Gpu::name);
  if (preset == presets().end()) return std::nullopt;
  const std::string name = fmt::format("{}x{}", devices.size(), first.model);
  const auto figures = [](const DeviceSpec& device) {
    return std::tuple(device.model, device.island, device.memory_available,
                      format_speeds(device.speeds));
  };
  if (tflops_in(*preset, first.precision) == 0 ||
      !std::ranges::equal(devices, to_devices(parse_presets(name), {.precision = first.precision}),
                          {}, figures, figures)) {
    return std::nullopt;
  }
  return name;
}

std::string basis_of_speeds(const std::vector<DeviceSpec>& devices, bool with_host) {
  if (!devices.front().described) {
    return devices.front().speeds.correction == 1 ? "no steps have been timed on these devices"
                                                  : "corrected by steps timed on these devices";
  }
  std::set<std::string> clauses;
  if (with_host) clauses.insert("the host's speed is a guess");
  for (const DeviceSpec& device : devices) {
    const auto preset = std::ranges::find(presets(), device.model, &Gpu::name);
    if (device.speeds.error == kUnmeasuredError || preset == presets().end()) {
      clauses.insert(fmt::format("{} in {} is a guess from its peak figures", device.model,
                                 name_of(device.precision)));
    } else {
      clauses.insert(
          fmt::format("{} is fitted to timings by {}", device.model, preset->achieved.measured_by));
    }
    if (devices.size() > 1 && device.speeds.link_spread > 2)
      clauses.insert("the speed of PCIe is a guess");
  }
  return fmt::format("{}", fmt::join(clauses, "; "));
}

}  // namespace nmt
