#include "src/program/measure.h"

#include <fmt/ranges.h>

#include <functional>
#include <numeric>
#include <sstream>

#include "src/backends/selection.h"
#include "src/program/cost.h"
#include "src/program/executor.h"

namespace nmt {
namespace {

constexpr int64_t kThinRows = 16;

class Bench {
 public:
  explicit Bench(std::vector<DeviceSpec> specs) {
    for (DeviceSpec& spec : specs) spec.memory_limit = std::min(spec.memory_limit, kMeasuringBytes);
    devices_ = open_devices(specs);
  }

  const Devices& devices() const { return devices_; }
  bool on_gpus() const { return devices_.front()->spec().is_gpu(); }
  int64_t product_size() const { return on_gpus() ? 4096 : 768; }
  int64_t stream_size() const { return on_gpus() ? 24 << 20 : 12 << 20; }  // more than a cache
  const std::vector<double>& predicted() const { return predicted_; }      // for the latest timing

  // `record` makes its inputs and returns the operation to time. The result has, for each device,
  // the median seconds of `repeats` runs in a row.
  std::vector<double> time(int repeats, const std::function<Operation(Program&, Device&)>& record) {
    Program program;
    std::vector<Operation> operations;
    for (const auto& device : devices_) operations.push_back(record(program, *device));
    std::vector<size_t> firsts;
    for (const Operation& operation : operations) {
      firsts.push_back(program.tasks().size());
      for (int i = 0; i < repeats; ++i) program.add(operation);
    }
    Schedule schedule(std::move(program));
    executor_.launch(schedule, /*timed=*/true);
    const Timeline timeline = executor_.finish();

    std::vector<double> medians;
    predicted_.clear();
    for (const size_t first : firsts) {
      predicted_.push_back(predicted_seconds(schedule.program.tasks()[first]));
      std::vector<double> seconds;
      for (size_t i = first; i < first + repeats; ++i)
        seconds.push_back(timeline[i].end - timeline[i].start);
      std::sort(seconds.begin(), seconds.end());
      medians.push_back(std::max(seconds[repeats / 2], 1e-7));
    }
    return medians;
  }

  std::vector<double> time_product(int repeats, int64_t size) {
    return time(repeats, [&](Program& program, Device& device) {
      return Matmul{program.activation(device, size, size), noise(program, device, size, size),
                    noise(program, device, size, size)};
    });
  }

  std::vector<double> time_sum(int repeats) {
    return time(repeats, [&](Program& program, Device& device) {
      const Tensor sum = program.zeros(device, 1, stream_size());
      return Add{sum, sum, program.zeros(device, 1, stream_size())};
    });
  }

  // A few sentences through a layer's weights: nearly all of it is reading those.
  std::vector<double> time_thin_product(int64_t size) {
    return time(15, [&](Program& program, Device& device) {
      return Matmul{.out = program.activation(device, kThinRows, size),
                    .left = noise(program, device, kThinRows, size),
                    .right = noise(program, device, size, size),
                    .transpose_right = true};
    });
  }

  // The next device inside, or outside, this one's island; null if there is none.
  Device* partner(size_t index, bool same_island) const {
    for (size_t step = 1; step < devices_.size(); ++step) {
      Device& other = *devices_[(index + step) % devices_.size()];
      if ((other.spec().island == devices_[index]->spec().island) == same_island) return &other;
    }
    return nullptr;
  }

  // From each device's partner. The time of one that has none means nothing.
  std::vector<double> time_copy(int64_t elements, bool same_island) {
    return time(5, [&](Program& program, Device& device) {
      Device* source = partner(device.index(), same_island);
      return Copy{program.temporary(device, 1, elements),
                  program.zeros(source ? *source : device, 1, elements)};
    });
  }

  // Zeros would flatter a GPU, which then draws less power and clocks higher.
  static Tensor noise(Program& program, Device& device, int64_t rows, int64_t cols) {
    const Tensor tensor = program.activation(device, rows, cols);
    program.add(Uniform{.out = tensor, .key = program.tasks().size(), .bound = 1});
    return tensor;
  }

 private:
  Devices devices_;
  Executor executor_;
  std::vector<double> predicted_;
};

double product_flops(int64_t size) { return 2 * std::pow(static_cast<double>(size), 3); }

// The first GPU's link, and Adam on more than a cache.
void measure_host(const std::vector<DeviceSpec>& specs, std::vector<Speeds>& all) {
  constexpr int64_t kElements = 12 << 20;
  constexpr int kRepeats = 4;  // The first of each touches the pages.
  if (specs.front().host_memory < 2 * kMeasuringBytes) return;
  const Devices devices = open_devices({specs.front(), host_of(specs)});
  Device& host = *devices.back();
  const Allocation gradients = host.pool().allocate_pinned(*devices.front(), kElements);
  Program program;
  const Copy copy{gradients.tensor(), program.zeros(*devices.front(), 1, kElements)};
  const auto state = [&] { return program.zeros(host, 1, kElements); };
  const AdamUpdate update{.in = {.master = state(),
                                 .gradients = gradients.tensor(),
                                 .squared_norm = program.zeros(host, 1, 1),
                                 .scalars = program.zeros(host, 1, kUpdateScalars)},
                          .mean = state(),
                          .variance = state(),
                          .epsilon = 1};
  for (const Operation& operation : {Operation(copy), Operation(update)}) {
    for (int i = 0; i < kRepeats; ++i) program.add(operation);
  }
  Schedule schedule(std::move(program));
  Executor executor;
  executor.launch(schedule, /*timed=*/true);
  const Timeline timeline = executor.finish();
  const auto seconds = [&](size_t task) {
    return std::max(timeline[task].end - timeline[task].start, 1e-7);
  };
  const size_t last = timeline.size() - 1;
  for (Speeds& speeds : all) {
    speeds.host_link_bandwidth = static_cast<double>(copy.in.bytes()) / seconds(last - kRepeats);
    speeds.host_memory_bandwidth = work_in(schedule.program.tasks()[last]).bytes / seconds(last);
  }
}

std::vector<Speeds> measure_devices(const std::vector<DeviceSpec>& specs) {
  Bench bench(specs);
  const int64_t product = bench.product_size();
  const int64_t thin = bench.on_gpus() ? 6144 : 2048;
  constexpr int64_t kCachedRows = 64;
  constexpr int64_t kRow = 1024;
  const int64_t tanh_rows = bench.on_gpus() ? 4096 : kCachedRows;
  const int64_t message = (4 << 20) / std::max<int64_t>(1, std::ssize(specs) / 4);

  const auto launch = bench.time(
      21, [](Program& program, Device& device) { return Zero{program.temporary(device, 1, 1)}; });
  const auto add = bench.time_sum(5);
  const auto tanh = bench.time(21, [&](Program& program, Device& device) {
    return TanhDropout{.out = program.activation(device, tanh_rows, kRow),
                       .in = Bench::noise(program, device, 1, kRow),
                       .bias = Bench::noise(program, device, 1, kRow),
                       .rows = program.upload(device, std::vector<int32_t>(tanh_rows)),
                       .mask = {.key = program.upload(device, std::array{0, 0})}};
  });
  const auto products = bench.time_product(61, product);
  const auto thin_products = bench.time_thin_product(thin);
  const auto near_latency = bench.time_copy(1, true);
  const auto far_latency = bench.time_copy(1, false);
  const auto near = bench.time_copy(message, true);
  const auto far = bench.time_copy(message, false);

  constexpr double kFloat = sizeof(float);
  // What is left of a product's time without one of its two parts, as predicted_seconds joins them.
  const auto without = [&](double whole, double part) {
    return bench.on_gpus() ? std::sqrt(std::max(0.0, whole * whole - part * part)) : whole - part;
  };
  std::vector<Speeds> all;
  for (size_t i = 0; i < specs.size(); ++i) {
    // Both products take time for their arithmetic and for their factors, in different shares.
    const double bandwidth = 3 * kFloat * static_cast<double>(bench.stream_size()) / add[i];
    const auto factor = static_cast<double>(size_of(storage_type(specs[i].precision)));
    const double thin_bytes = factor * static_cast<double>(thin * thin);
    const double thin_arithmetic =
        2 * kThinRows * static_cast<double>(thin * thin) * products[i] / product_flops(product);
    const double factor_bandwidth =
        thin_bytes / std::max(without(thin_products[i], thin_arithmetic), thin_products[i] / 8);
    const double traffic = static_cast<double>(product * product) *
                           (2 * factor / factor_bandwidth + factor / bandwidth);
    Speeds& speeds = all.emplace_back(specs[i].speeds);  // A link that is not here stays typical.
    speeds.flops =
        product_flops(product) / std::max(without(products[i], traffic), products[i] / 2);
    speeds.vector_flops = 2 * kExpFlops * static_cast<double>(tanh_rows * kRow) / tanh[i];
    speeds.memory_bandwidth = bandwidth;
    speeds.factor_bandwidth = factor_bandwidth;
    speeds.launch_seconds = speeds.product_latency = launch[i];
    if (bench.partner(i, false)) {
      speeds.outer_bandwidth = kFloat * static_cast<double>(message) / far[i];
      speeds.link_latency = far_latency[i];
    }
    if (bench.partner(i, true)) {
      speeds.link_bandwidth = kFloat * static_cast<double>(message) / near[i];
      speeds.link_latency = near_latency[i];
    }
  }
  return all;
}

}  // namespace

std::vector<Speeds> measure_speeds(const std::vector<DeviceSpec>& specs) {
  std::vector<Speeds> all = measure_devices(specs);
  if (specs.front().is_gpu()) measure_host(specs, all);
  return all;
}

bool are_faster_than_measured(const std::vector<DeviceSpec>& specs) {
  constexpr double kMuchFaster = 1.3;
  Bench bench(specs);
  const auto outran = [&](const std::vector<double>& seconds) {
    return std::reduce(bench.predicted().begin(), bench.predicted().end()) >
           kMuchFaster * std::reduce(seconds.begin(), seconds.end());
  };
  return outran(bench.time_product(5, bench.product_size())) || outran(bench.time_sum(3));
}

std::string format_speeds(const Speeds& speeds) {
  std::array<double, kMeasuredSpeeds.size()> values{};
  std::ranges::transform(kMeasuredSpeeds, values.begin(),
                         [&](auto field) { return speeds.*field; });
  return fmt::format("{}", fmt::join(values, " "));
}

std::optional<Speeds> parse_speeds(const std::string& line) {
  std::istringstream numbers(line);
  Speeds speeds;
  for (const auto field : kMeasuredSpeeds) {
    if (field == &Speeds::host_link_bandwidth && numbers.eof()) break;  // as up to plan format 2
    if (!(numbers >> speeds.*field) || !(speeds.*field > 1e-12 && speeds.*field < 1e20))
      return std::nullopt;
  }
  speeds.product_latency = speeds.launch_seconds;
  return speeds;
}

double measure_matrix_ceiling(const std::vector<DeviceSpec>& specs) {
  Bench bench(specs);
  int64_t size = bench.on_gpus() ? 4096 : 2048;
  for (const DeviceSpec& spec : specs) {  // Three matrices, with room to spare.
    while (size > 1 && 4 * size * size * size_of(DataType::kFloat32) > spec.memory_limit) size /= 2;
  }
  double best = 0;
  for (int round = 0; round < 7; ++round) {
    double rate = 0;
    for (const double seconds : bench.time_product(1, size)) rate += product_flops(size) / seconds;
    best = std::max(best, rate);
  }
  return best;
}

}  // namespace nmt
