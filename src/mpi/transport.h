// Bytes between processes: all that is asked of MPI. A build without it links absent.cpp instead.
// Any thread may call. Failures end the job, as MPI's do by default.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "src/device/spec.h"

namespace nmt::mpi {

// Messages of one channel arrive in order, and never mix with another's.
enum class Channel : uint8_t { kControl, kGradients, kHeartbeat };

struct Parcel {
  int process = 0;
  std::span<std::byte> bytes;
};

struct Started {
  Cluster cluster;
  int local_index = 0;  // among this host's processes
  int local_count = 1;
  int launcher_rank = 0;
};

bool needs_pmix();

// Throws InputError if this build has no MPI.
Started start();
void stop();
void abort_all(int exit_status);

// Returns when all are done. Both ends know the sizes. Unless the other ends are known to be
// `ready`, it sleeps while it waits, and so leaves the core to the computation.
void transfer(Channel channel, const std::vector<Parcel>& sends,
              const std::vector<Parcel>& receives, bool ready = false);

// Every process calls this from one thread, and gets each one's message.
std::vector<std::string> gather_from_all(const std::string& message);

// An empty message that nobody waits for, and how many have come since the last look.
void ping(int process);
int take_pings(int process);

}  // namespace nmt::mpi
