#include "src/mpi/transport.h"

#include <dlfcn.h>
#include <mpi.h>

#include <array>
#include <chrono>
#include <mutex>
#include <numeric>
#include <thread>

#include "src/base/durations.h"
#include "src/base/errors.h"

namespace nmt::mpi {
namespace {

constexpr size_t kLongestMessage = size_t{1} << 30;  // Counts are ints.

// Threads take turns, and no call blocks.
std::mutex calling;
MPI_Comm job = MPI_COMM_NULL;

// Open MPI 5 may be linked to UCX, which takes SIGHUP and the signals of crashes as it is loaded.
[[gnu::constructor]] void give_signals_back() {
  if (void* undo = dlsym(RTLD_DEFAULT, "ucs_debug_disable_signals"))
    reinterpret_cast<void (*)()>(undo)();
}

int tag_of(Channel channel) { return static_cast<int>(channel); }

void await(std::vector<MPI_Request>& requests, bool ready) {
  using std::chrono::microseconds;
  for (const Clock::time_point start = Clock::now();;) {
    int done = 0;
    {
      const std::lock_guard turn(calling);
      MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    }
    if (done) return;
    const Clock::duration waited = Clock::now() - start;
    if (ready || waited < microseconds(100)) {
      std::this_thread::yield();
    } else {  // Sleeping makes the wait at most a sixteenth longer.
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 16, microseconds(1000)));
    }
  }
}

}  // namespace

bool needs_pmix() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> version{};
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  return std::string_view(version.data()).starts_with("Open MPI");
}

Started start() {
  int provided = 0;
  // Serialized would do, but over UCX, Open MPI before 4.1.7 and 5.0.4 takes it for one thread.
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  if (provided < MPI_THREAD_SERIALIZED) {
    throw InputError("this MPI does not let threads call it; build with Open MPI");
  }
  Started started;
  MPI_Comm_rank(MPI_COMM_WORLD, &started.launcher_rank);
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_rank(host, &started.local_index);
  MPI_Comm_size(host, &started.local_count);

  // However the launcher dealt the ranks, ours go host by host. Its first stays the first.
  int first_on_host = started.launcher_rank;
  MPI_Bcast(&first_on_host, 1, MPI_INT, 0, host);
  MPI_Comm_free(&host);
  MPI_Comm_split(MPI_COMM_WORLD, 0, first_on_host, &job);
  MPI_Comm_rank(job, &started.cluster.process);
  MPI_Comm_size(job, &started.cluster.processes);

  // If hosts differ in their numbers of processes, each process counts as a host.
  std::array extremes{started.local_count, -started.local_count};
  MPI_Allreduce(MPI_IN_PLACE, extremes.data(), 2, MPI_INT, MPI_MAX, job);
  started.cluster.per_host = extremes[0] == -extremes[1] ? started.local_count : 1;
  return started;
}

void stop() {
  MPI_Comm_free(&job);
  MPI_Finalize();
}

void abort_all(int exit_status) {
  const std::lock_guard turn(calling);
  if (job != MPI_COMM_NULL) MPI_Abort(MPI_COMM_WORLD, exit_status);
}

void transfer(Channel channel, const std::vector<Parcel>& sends,
              const std::vector<Parcel>& receives, bool ready) {
  std::vector<MPI_Request> requests;
  const auto post = [&](const auto& call, const Parcel& parcel) {
    const std::lock_guard turn(calling);
    std::span<std::byte> rest = parcel.bytes;
    do {
      const size_t count = std::min(rest.size(), kLongestMessage);
      call(rest.data(), static_cast<int>(count), MPI_BYTE, parcel.process, tag_of(channel), job,
           &requests.emplace_back());
      rest = rest.subspan(count);
    } while (!rest.empty());
  };
  for (const Parcel& parcel : receives) post(MPI_Irecv, parcel);
  for (const Parcel& parcel : sends) post(MPI_Isend, parcel);
  await(requests, ready);
}

std::vector<std::string> gather_from_all(const std::string& message) {
  std::vector<MPI_Request> request(1);
  std::unique_lock turn(calling);
  int processes = 0;
  MPI_Comm_size(job, &processes);
  const auto size = static_cast<int>(message.size());
  std::vector<int> sizes(processes), starts(processes + 1);
  MPI_Iallgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, job, request.data());
  turn.unlock();
  await(request, /*ready=*/false);

  std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
  std::string all(starts.back(), '\0');
  turn.lock();
  MPI_Iallgatherv(message.data(), size, MPI_BYTE, all.data(), sizes.data(), starts.data(), MPI_BYTE,
                  job, request.data());
  turn.unlock();
  await(request, /*ready=*/true);
  std::vector<std::string> messages(processes);
  for (int i = 0; i < processes; ++i) messages[i] = all.substr(starts[i], sizes[i]);
  return messages;
}

void ping(int process) {
  const std::lock_guard turn(calling);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(nullptr, 0, MPI_BYTE, process, tag_of(Channel::kHeartbeat), job, &request);
  MPI_Request_free(&request);
}

int take_pings(int process) {
  const std::lock_guard turn(calling);
  const int tag = tag_of(Channel::kHeartbeat);
  int count = 0;
  // A probe may miss a message that it has only just taken off the wire.
  for (int misses = 0; misses < 2;) {
    int found = 0;
    MPI_Iprobe(process, tag, job, &found, MPI_STATUS_IGNORE);
    if (found) MPI_Recv(nullptr, 0, MPI_BYTE, process, tag, job, MPI_STATUS_IGNORE);
    count += found ? 1 : 0;
    misses = found ? 0 : misses + 1;
  }
  return count;
}

}  // namespace nmt::mpi
