#pragma once

#include <string>

namespace nmt::mpi {

// How many processes the environment says were started together; 1 without a launcher. Throws
// InputError, with the command to use, if they could not find each other through MPI.
int launched_processes();

std::string host_name();

// As in "rank 2 on node7: ", also before MPI has started. Empty for a process that runs alone.
std::string error_prefix();

}  // namespace nmt::mpi
