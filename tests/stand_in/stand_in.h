// Stand-in GPUs: the CUDA runtime, cuBLAS, cuDNN and NCCL on the host, for the unchanged back end
// to run on. They follow the vendors' contracts and are harsher than hardware. Memory starts as
// NaN, work runs only once the host waits for it and in a shuffled order, and a broken contract is
// a fault: the call fails and, unless a test takes the fault, so does the process at its exit.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace nmt::stand_in {

struct Options {
  int gpus = 8;
  std::set<int> not_chosen;            // a context on one of these is a fault
  int64_t memory = int64_t{16} << 30;  // of each
  int major_capability = 9;
  bool peer_access = true;
  uint64_t seed = 0;
  int driver_version = 99000;  // 0: there is no driver
  std::string missing_library;
  bool cudnn_for_older_cuda = false;
  bool corrupt_collectives = false;
  int cut_nccl_at = 0;  // the collective, from 1, at which the links to other processes break
  bool corrupt_peer_copies = false;  // those that use peer access
  bool swap_cudnn_gates = false;  // from 32 units on, as a fault in a kernel for wide layers would
  bool freeze_captured_uploads = false;  // as if their values had been passed to kernels
  // Work on over a mebibyte is checked but not done, and memory is not poisoned. So code that
  // sizes its work for real GPUs can be run too.
  bool skip_large_work = false;
  bool skip_arithmetic = false;  // Kernels and products of any size are checked but not done.
};

// Starts afresh. Whatever is still allocated counts as leaked.
void reset(const Options& options = {});

// Makes one call of the function fail: the next, after `skipped` more have succeeded.
void fail_call(const std::string& function, int skipped = 0);

// How often each function has been called since the reset.
std::map<std::string, int> calls();

// How much has been copied from GPUs to the host since the reset.
int64_t downloaded_bytes();

std::vector<std::string> take_faults();

}  // namespace nmt::stand_in
