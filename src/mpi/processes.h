// The processes of a job. Without a launcher there is one, and MPI is never started.
#pragma once

#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "src/device/spec.h"

namespace nmt {
class Communicator;
}

namespace nmt::mpi {

struct Membership {
  Cluster cluster;
  int local_index = 0;  // among this host's processes
  int local_count = 1;
};

// From here on, a process that falls silent for `stall_seconds` ends the job.
Membership join(double stall_seconds);
// Every process calls this, once all their messages have been received.
void leave();

bool has_others();  // between those two calls

// As in "rank 2 on node7".
const std::string& name_of_process(int process);

// Prints the cause and ends every process of a job of several at once, without unwinding.
[[noreturn]] void abandon_job(std::string_view cause, int exit_status = 1);
[[noreturn]] void abandon_job(const std::exception_ptr& failure);

// Between the processes' main threads.
void send(int process, std::string_view message);
std::string receive(int process);
// Every process calls this, and gets all their messages.
std::vector<std::string> all_gather(const std::string& message);
// Every process calls this, and gets the first message that is not empty.
std::string first_of_all(const std::string& message);
// Every process calls this, and gets the texts of the others on its host.
std::vector<std::string> others_on_host(const std::string& text);

// Collectives among one device of each of `members`, of which this process is one. The data passes
// through host memory, so any kind of device will do.
std::unique_ptr<Communicator> open_communicator(std::vector<int> members, int own_rank);

}  // namespace nmt::mpi
