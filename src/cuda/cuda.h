// The CUDA back end as the rest of the program sees it. A build without the toolkit links
// absent.cpp instead, which finds no GPUs.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "src/device/spec.h"

namespace nmt {
class Backend;
class Communicator;
}  // namespace nmt

namespace nmt::cuda {

struct Gpu {
  std::string model;
  int64_t memory = 0;      // bytes in all
  int capability = 0;      // 90 for sm_90
  std::string uuid;        // the same in every process, whatever its ordinal
  std::vector<int> peers;  // the GPUs whose memory it can reach directly
};

struct Survey {
  std::vector<Gpu> gpus;  // by ordinal
  std::string why_none;   // the cause and the cure, if there are none
};

// Creates no context on any GPU.
Survey survey();

// Throws Error if cuBLAS, without which no GPU can work, is not installed.
void load_cublas();

// Creates a context on that GPU, so the result leaves out what a context takes.
int64_t free_memory(int ordinal);

// `job` lists all the devices with which this one may exchange data. It may name a GPU twice.
std::unique_ptr<Backend> open(const DeviceSpec& spec, const std::vector<DeviceSpec>& job);

struct NcclRanks {
  std::vector<int> ordinals;  // this process's GPUs, which are ranks `first` onward
  int first = 0;
  int total = 0;  // in all processes
};

// Every process calls this together. If any cannot use NCCL, all throw the same Error.
std::unique_ptr<Communicator> open_nccl(const NcclRanks& ranks);

// cuDNN, for that device and precision. Throws Error if it cannot be used.
std::shared_ptr<const LstmLibrary> open_cudnn(const DeviceSpec& spec);

}  // namespace nmt::cuda
