// Replaces transport.cpp in a build without MPI, whose jobs have one process.
#include "src/base/errors.h"
#include "src/mpi/transport.h"

namespace nmt::mpi {

bool needs_pmix() { return false; }

Started start() {
  throw InputError(
      "a launcher started several processes, but this build has no MPI, so each would train alone. "
      "Run scripts/setup.sh and build again, or run one process and name all its --devices");
}

void stop() {}
void abort_all(int) {}
void transfer(Channel, const std::vector<Parcel>&, const std::vector<Parcel>&, bool) {}
std::vector<std::string> gather_from_all(const std::string& message) { return {message}; }
void ping(int) {}
int take_pings(int) { return 0; }

}  // namespace nmt::mpi
