#include "src/mpi/processes.h"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "src/base/errors.h"
#include "src/base/log.h"
#include "src/mpi/launcher.h"
#include "src/mpi/transport.h"

namespace nmt::mpi {
namespace {

// Each process listens to the one before it in a ring. So a process that has stopped is named by
// its neighbour, whatever the others are waiting for, and a long save is not mistaken for a stall.
class Heartbeat {
 public:
  Heartbeat(const Cluster& cluster, double stall_seconds)
      : previous_((cluster.process + cluster.processes - 1) % cluster.processes),
        next_((cluster.process + 1) % cluster.processes),
        thread_([=, this](const std::stop_token& stop) { beat(stall_seconds, stop); }) {}

  // MPI may not stop while a message is on its way.
  void stop() {
    thread_ = {};
    int64_t due = 0;
    transfer(Channel::kControl, {{next_, std::as_writable_bytes(std::span(&sent_, 1))}},
             {{previous_, std::as_writable_bytes(std::span(&due, 1))}});
    while (heard_ < due) heard_ += take_pings(previous_);
  }

 private:
  void beat(double stall_seconds, const std::stop_token& stop) {
    constexpr std::chrono::duration<double> kTick(0.25);
    std::unique_lock lock(mutex_);
    for (double silence = 0;
         !woken_.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); }); ++sent_) {
      ping(next_);
      const int pings = take_pings(previous_);
      heard_ += pings;
      silence = pings > 0 ? 0 : silence + kTick.count();
      if (silence < std::max(stall_seconds, 1.0)) continue;
      abandon_job(fmt::format(
          "{} has been silent for {:.0f} s; it is stopped, or its host or network is down. If "
          "mpirun now waits for that host, kill it",
          name_of_process(previous_), silence));
    }
  }

  int previous_, next_;
  int64_t sent_ = 0, heard_ = 0;
  std::mutex mutex_;
  std::condition_variable_any woken_;
  std::jthread thread_;
};

Cluster cluster;
std::vector<std::string> names;
std::unique_ptr<Heartbeat> heartbeat;

}  // namespace

Membership join(double stall_seconds) {
  const int launched = launched_processes();
  if (launched == 1) return {};
  const Started started = start();
  if (started.cluster.processes != launched) {
    stop();
    throw InputError(
        "the launcher started {} processes, but MPI sees {}, so each would train alone. Use the "
        "mpirun "
        "of the MPI that nmt_train was built with, or srun --mpi=pmix",
        launched, started.cluster.processes);
  }
  cluster = started.cluster;
  names = all_gather(fmt::format("rank {} on {}", started.launcher_rank, host_name()));
  heartbeat = std::make_unique<Heartbeat>(cluster, stall_seconds);
  return {cluster, started.local_index, started.local_count};
}

void leave() {
  if (cluster.processes == 1) return;
  all_gather({});  // Nobody falls silent while another may still be listening.
  heartbeat->stop();
  stop();
  cluster = {};
}

const std::string& name_of_process(int process) { return names.at(process); }

bool has_others() { return cluster.processes > 1; }

void abandon_job(std::string_view cause, int exit_status) {
  static std::mutex only_the_first;
  only_the_first.lock();
  log_fatal(fmt::format("error: {}: {}", name_of_process(cluster.process), cause));
  abort_all(exit_status);
  std::_Exit(exit_status);
}

void abandon_job(const std::exception_ptr& failure) {
  const Failure described = describe_failure(failure);
  abandon_job(described.cause, described.exit_status);
}

void send(int process, std::string_view message) {
  uint64_t size = message.size();
  const std::span text(const_cast<char*>(message.data()), size);  // It is only read.
  transfer(Channel::kControl,
           {{process, std::as_writable_bytes(std::span(&size, 1))},
            {process, std::as_writable_bytes(text)}},
           {});
}

std::string receive(int process) {
  uint64_t size = 0;
  transfer(Channel::kControl, {}, {{process, std::as_writable_bytes(std::span(&size, 1))}});
  std::string message(size, '\0');
  transfer(Channel::kControl, {}, {{process, std::as_writable_bytes(std::span(message))}},
           /*ready=*/true);
  return message;
}

std::vector<std::string> all_gather(const std::string& message) {
  return has_others() ? gather_from_all(message) : std::vector{message};
}

std::vector<std::string> others_on_host(const std::string& text) {
  const std::vector<std::string> hosts = all_gather(host_name()), texts = all_gather(text);
  std::vector<std::string> others;
  for (int other = 0; other < cluster.processes; ++other) {
    if (other != cluster.process && hosts[other] == host_name()) others.push_back(texts[other]);
  }
  return others;
}

std::string first_of_all(const std::string& message) {
  for (const std::string& one : all_gather(message)) {
    if (!one.empty()) return one;
  }
  return "";
}

}  // namespace nmt::mpi
