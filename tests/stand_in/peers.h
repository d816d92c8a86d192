// The processes that hold the ranks of one stand-in NCCL communicator. They meet on an abstract
// Unix socket, so they must share a network namespace, and leave no file behind.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "src/base/files.h"

namespace nmt::stand_in {

// What one rank brings to a start or to a collective.
struct Contribution {
  struct Header {
    int rank = 0;
    int ranks = 0;
    int gpu = 0;
    bool reduces = false;
    int place = 0;      // among the collectives of its group
    int64_t count = 0;  // elements of one slice
  };

  Header header;
  std::vector<float> values;
};

using Contributions = std::vector<Contribution>;

// Each call waits for all the processes, with no time limit, and returns the contributions of all
// the ranks, in their order. It returns nothing if a process has hung up or died.
class Peers {
 public:
  // The first call. A process that holds every rank needs no socket.
  std::optional<Contributions> join(const std::string& name, Contributions own);
  std::optional<Contributions> all_gather(Contributions own) const;
  void hang_up() const;  // It may interrupt all_gather on another thread.

  bool any() const { return !links_.empty(); }

 private:
  std::optional<Contributions> share(Contributions all) const;

  bool is_hub_ = false;            // Rank 0's process is, and has a link to each of the others.
  std::vector<Descriptor> links_;  // The others have one, to the hub.
};

}  // namespace nmt::stand_in
