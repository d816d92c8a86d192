// The only operations that cross from one memory to another.
#pragma once

#include <array>
#include <vector>

#include "src/base/range.h"
#include "src/device/spec.h"
#include "src/device/tensor.h"

namespace nmt {

class Communicator;

// Host memory stays valid, and is left alone, until the stream has been synchronised.
struct Upload {
  Tensor out;  // contiguous
  const void* host = nullptr;

  auto reads() { return std::array<Tensor*, 0>{}; }
  auto writes() { return std::array{&out}; }
};

// Fills the next kRows of a weight whose layout is not plain, or as many as are left.
struct PackWeight {
  static constexpr int64_t kRows = 1024;

  Tensor out;
  int64_t first_row = 0;       // a multiple of kRows
  const void* host = nullptr;  // those rows in fp32, as for an Upload
  int64_t host_stride = 0;

  Range rows() const { return Range{0, out.rows}.intersect({first_row, first_row + kRows}); }
  auto reads() { return std::array<Tensor*, 0>{}; }
  auto writes() { return std::array{&out}; }
};

struct Download {
  void* host = nullptr;
  Tensor in;  // contiguous

  auto reads() { return std::array{&in}; }
  auto writes() { return std::array<Tensor*, 0>{}; }
};

// Runs on a stream of out's device or, if that is the host, of in's. Between two devices both
// tensors are contiguous, and the host's is pinned.
struct Copy {
  Tensor out, in;

  auto reads() { return std::array{&in}; }
  auto writes() { return std::array{&out}; }
};

// The elements that one of several ranks owns: an equal slice, or, if `central`, all or none.
inline Range slice_of(Range elements, int rank, int ranks, bool central) {
  if (central) return {elements.begin, rank == 0 ? elements.end : elements.begin};
  return elements.part(rank, ranks);
}

// One in-place call for all of this process's ranks, on a stream of the first one's device.
// Collectives that reach other processes run one at a time, in the order in which they are
// recorded.
struct Collective {
  enum class Kind : uint8_t {
    kReduceScatter,  // Each rank's own slice becomes the sum over all ranks; the rest is undefined.
    kAllGather,      // Every slice becomes that of its owner.
  };

  Kind kind = Kind::kReduceScatter;
  Communicator* communicator = nullptr;
  std::vector<Tensor> tensors;  // [1, n] for each bucket, and in it each of this process's ranks
  int buckets = 1;              // Only NCCL takes several.
  int ranks = 0;                // in all processes
  bool central = false;
  bool leaves_process = false;
  Link slowest_link;

  size_t ranks_here() const { return tensors.size() / buckets; }
  int64_t bytes_per_rank() const {
    int64_t bytes = 0;
    for (size_t i = 0; i < tensors.size(); i += ranks_here()) bytes += tensors[i].bytes();
    return bytes;
  }

  auto reads() { return std::array<Tensor*, 0>{}; }
  auto writes() {
    std::vector<Tensor*> all;
    all.reserve(tensors.size());
    for (Tensor& tensor : tensors) all.push_back(&tensor);
    return all;
  }
};

}  // namespace nmt
