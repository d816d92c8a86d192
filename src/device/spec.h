// Plain descriptions of devices, present or imagined.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "src/device/tensor.h"

namespace nmt {

enum class DeviceKind : uint8_t { kCpu, kCuda };
constexpr std::array kDeviceKindNames{"cpu", "cuda"};  // as in --devices

inline const char* name_of(DeviceKind kind) {
  return kDeviceKindNames.at(static_cast<size_t>(kind));
}

// Of products and stored activations. Master weights, optimiser state, cell state, sums and weight
// gradients are always fp32. kInt8 is only for the factors of products with packed weights.
enum class Precision : uint8_t { kFp32, kTf32, kBf16, kFp16, kInt8 };

inline const char* name_of(Precision precision) {
  return std::array{"fp32", "tf32", "bf16", "fp16", "int8"}.at(static_cast<size_t>(precision));
}

// Of activations, their gradients, and the weights that products read.
inline DataType storage_type(Precision precision) {
  if (precision == Precision::kBf16) return DataType::kBfloat16;
  return precision == Precision::kFp16 ? DataType::kFloat16 : DataType::kFloat32;
}

class LstmLibrary;

// What a device really achieves, as opposed to its vendor's peak figures.
struct Speeds {
  double flops = 0;             // of a large matrix product
  double vector_flops = 0;      // of fp32 arithmetic outside matrix products
  double memory_bandwidth = 0;  // bytes a second, read plus written
  double factor_bandwidth = 0;  // at which a matrix product takes in its factors
  double launch_seconds = 0;    // the least that any operation takes
  double link_bandwidth = 0;    // bytes a second to or from a device of the same island
  double outer_bandwidth = 0;   // and of another
  double link_latency = 0;      // seconds
  double product_latency = 0;   // the least that a matrix product takes on a GPU
  // Guesses until they are measured: a GPU's link to pinned memory, and all the host's cores.
  double host_link_bandwidth = 12e9;
  double host_memory_bandwidth = 40e9;

  // These change what is reported, and never a schedule.
  double correction = 1;   // timed steps over their predictions
  double error = 0.25;     // how far off a prediction may be, as a share of it
  double link_spread = 1;  // links may be this many times faster or slower
};

struct DeviceSpec {
  DeviceKind kind = DeviceKind::kCpu;
  int ordinal = 0;               // the N of cpu:N or cuda:N
  std::string model;             // as in "NVIDIA H100"
  int64_t memory_limit = 0;      // the pool's cap
  int64_t memory_available = 0;  // its share of the hardware's, which may be more
  int threads = 1;               // of a CPU device
  Precision precision = Precision::kFp32;
  std::shared_ptr<const LstmLibrary> lstm_library;  // cuDNN, if a plan may use it
  bool peer_access = true;  // Without it, a GPU's copies pass through the host.
  Speeds speeds;
  int island = 0;  // Devices with fast links to each other, such as NVLink, share this number.
  bool described = false;  // by a preset or a file, rather than present

  // For an optimiser on the host, and alike in all of a process's devices. CPU devices take their
  // own pools from the same memory.
  int64_t host_memory = INT64_MAX / 2;
  int host_threads = 1;
  bool is_host = false;  // This is the device that stands for the host.

  std::string name() const {
    return is_host ? "host" : name_of(kind) + (':' + std::to_string(ordinal));
  }
  bool is_gpu() const { return kind != DeviceKind::kCpu; }
};

struct Link {
  double bandwidth = 0;
  double latency = 0;

  double seconds(double bytes) const { return latency + bytes / bandwidth; }
};

// The processes of a job, numbered host by host. Each has as many devices as the others.
struct Cluster {
  int processes = 1;
  int per_host = 1;
  int process = 0;     // this one
  bool muted = false;  // Collectives do nothing, so that a process can try a step by itself.
  Link host_link{.bandwidth = 5e9, .latency = 20e-6};
  Link network{.bandwidth = 10e9, .latency = 30e-6};  // a host's, shared by its processes

  int hosts() const { return processes / per_host; }
};

inline Link link_between(const DeviceSpec& one, const DeviceSpec& other) {
  const auto bandwidth =
      one.island == other.island ? &Speeds::link_bandwidth : &Speeds::outer_bandwidth;
  return {std::min(one.speeds.*bandwidth, other.speeds.*bandwidth),
          std::max(one.speeds.link_latency, other.speeds.link_latency)};
}

}  // namespace nmt
