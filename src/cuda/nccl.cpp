// Collectives by NCCL. One thread issues each as one group, on a private stream of every rank.
#include <nccl.h>

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <future>
#include <set>
#include <thread>

#include "src/base/context.h"
#include "src/base/errors.h"
#include "src/cuda/cuda.h"
#include "src/cuda/library.h"
#include "src/cuda/runtime.h"
#include "src/cuda/stream.h"
#include "src/device/device.h"
#include "src/mpi/launcher.h"
#include "src/mpi/processes.h"

namespace nmt::cuda {
namespace {

using namespace std::chrono_literals;

constexpr Library kNccl{"NCCL", "libnccl.so", NCCL_MAJOR};
constexpr std::chrono::seconds kTrialDeadline{60};
constexpr double kStartSeconds = 300;
constexpr int64_t kTrialElements = 1 << 18;
constexpr const char* kCure =
    "NCCL_DEBUG=WARN says more, and NCCL_P2P_DISABLE=1 or --all-reduce copy may get round it";

struct Nccl {
  NMT_LIBRARY_FUNCTION(kNccl, get_unique_id, ncclGetUniqueId);
  NMT_LIBRARY_FUNCTION(kNccl, init_rank, ncclCommInitRank);
  NMT_LIBRARY_FUNCTION(kNccl, destroy, ncclCommDestroy);
  NMT_LIBRARY_FUNCTION(kNccl, abort, ncclCommAbort);
  NMT_LIBRARY_FUNCTION(kNccl, get_async_error, ncclCommGetAsyncError);
  NMT_LIBRARY_FUNCTION(kNccl, describe, ncclGetErrorString);
  NMT_LIBRARY_FUNCTION(kNccl, group_start, ncclGroupStart);
  NMT_LIBRARY_FUNCTION(kNccl, group_end, ncclGroupEnd);
  NMT_LIBRARY_FUNCTION(kNccl, reduce_scatter, ncclReduceScatter);
  NMT_LIBRARY_FUNCTION(kNccl, all_gather, ncclAllGather);

  void check(ncclResult_t status, const char* action) const {
    if (status != ncclSuccess) {
      throw Error("NCCL could not {}: {}; {}", action, describe(status), kCure);
    }
  }

  ncclResult_t in_group(size_t calls, const auto& call) const {
    ncclResult_t status = group_start();
    if (status != ncclSuccess) return status;
    for (size_t i = 0; i < calls && status == ncclSuccess; ++i) status = call(static_cast<int>(i));
    const ncclResult_t ended = group_end();  // Also after a failure, or the group stays open.
    return status == ncclSuccess ? ended : status;
  }
};

struct AbortOnGpu {
  int ordinal = 0;
  decltype(&ncclCommAbort) abort = nullptr;

  void operator()(ncclComm_t communicator) const {
    if (cudaSetDevice(ordinal) == cudaSuccess) abort(communicator);
  }
};

using Connection = std::unique_ptr<ncclComm, AbortOnGpu>;

// Blocks until every rank has come, and nothing can cancel it.
std::vector<Connection> connect(const Nccl& nccl, const NcclRanks& ranks, const std::string& name) {
  ncclUniqueId id{};
  name.copy(id.internal, sizeof id.internal);
  use_gpu(ranks.ordinals.front());
  std::vector<ncclComm_t> handles(ranks.ordinals.size());
  const ncclResult_t status = nccl.in_group(handles.size(), [&](int r) {
    if (cudaSetDevice(ranks.ordinals[r]) != cudaSuccess) return ncclUnhandledCudaError;
    return nccl.init_rank(&handles[r], ranks.total, id, ranks.first + r);
  });
  // NCCL hands out each communicator at once, and it must be aborted if the group then fails.
  std::vector<Connection> connections(handles.size());
  for (size_t r = 0; r < handles.size(); ++r)
    connections[r] = {handles[r], {ranks.ordinals[r], nccl.abort}};
  if (status == ncclInvalidUsage && ranks.total > std::ssize(handles)) {
    throw Error("NCCL refuses to start, as it does if two processes share a GPU; {}", kCure);
  }
  nccl.check(status, "start");
  return connections;
}

class NcclCommunicator final : public Communicator {
 public:
  explicit NcclCommunicator(const NcclRanks& ranks)
      : first_(ranks.first), total_(ranks.total), ready_(create_event(ranks.ordinals.front())) {
    for (const int ordinal : ranks.ordinals) {
      ranks_.push_back({.ordinal = ordinal,
                        .stream = create_stream(ordinal, /*urgent=*/true),
                        .done = create_event(ordinal)});
    }
  }

  // The name by which the ranks find each other. Only the first one's process makes it.
  std::string make_id() const {
    if (first_ > 0) return "";
    ncclUniqueId id{};
    nccl_.check(nccl_.get_unique_id(&id), "start");
    return {id.internal, sizeof id.internal};
  }

  // On a thread of its own, which is left behind if another process fails and so never comes.
  void start_connecting(const NcclRanks& ranks, const std::string& id) {
    std::packaged_task<std::vector<Connection>()> task(std::bind_front(connect, nccl_, ranks, id));
    connecting_ = task.get_future();
    std::thread(std::move(task)).detach();
  }

  bool has_connected() {
    if (connecting_.wait_for(10ms) == std::future_status::timeout) return false;
    std::vector<Connection> connections = connecting_.get();
    for (int r = 0; r < size(); ++r) ranks_[r].communicator = std::move(connections[r]);
    return true;
  }

  // Destroying a communicator waits for its work, which after a failure may never end.
  // With ranks in other processes, so does aborting it; the job is then about to be abandoned.
  ~NcclCommunicator() override {
    watchdog_ = {};
    if (connecting_.valid()) connecting_.wait_for(2s);  // It may yet notice the other's failure.
    const bool abandoned = total_ > size() && std::uncaught_exceptions() > 0;
    for (Rank& rank : ranks_) {
      if (!healthy_) rank.communicator.reset();
      ncclComm_t communicator = rank.communicator.release();
      if (communicator && !abandoned && cudaSetDevice(rank.ordinal) == cudaSuccess)
        nccl_.destroy(communicator);
    }
  }

  void run(const Collective& collective, Stream& stream) override {
    std::vector<Part> parts;
    for (const Tensor& tensor : collective.tensors) {
      if (collective.ranks != total_ || collective.central ||
          collective.ranks_here() != ranks_.size() ||
          tensor.device().spec().ordinal != ranks_[parts.size() % size()].ordinal) {
        throw Error("a collective's tensors are not on its communicator's GPUs, in their order");
      }
      parts.push_back({tensor.row(), tensor.size() / total_});
    }
    cudaStream_t caller = static_cast<GpuStream&>(stream).handle();
    healthy_ = false;
    check(cudaEventRecord(ready_.get(), caller), "record an event");
    for (const Rank& rank : ranks_)
      check(cudaStreamWaitEvent(rank.stream.get(), ready_.get(), 0), "wait for an event");
    issue(collective.kind, parts);
    try {
      for (auto rank = ranks_.rbegin(); rank != ranks_.rend(); ++rank) {  // The caller's GPU last.
        use_gpu(rank->ordinal);
        check(cudaEventRecord(rank->done.get(), rank->stream.get()), "record an event");
      }
    } catch (const Error&) {
      use_gpu(ranks_.front().ordinal);
      throw;
    }
    for (const Rank& rank : ranks_) {
      check(cudaStreamWaitEvent(caller, rank.done.get(), 0), "wait for an event");
    }
    healthy_ = true;
  }

  // Sums known numbers with both collectives. NCCL connects its ranks and takes its memory at first
  // use, and links that are advertised but broken hang or corrupt: better now than in a step.
  void start_trial() {
    const int64_t bytes = trial_elements() * size_of(DataType::kFloat32);
    trial_host_ = allocate_pinned(ranks_.front().ordinal, bytes * size());
    std::vector<Part> parts;
    for (int r = 0; r < size(); ++r) {
      for (int64_t i = 0; i < trial_elements(); ++i)
        trial_values(r)[i] = pattern(i) * factor(first_ + r);
      ranks_[r].trial = allocate_on_gpu(ranks_[r].ordinal, bytes);
      parts.push_back({reinterpret_cast<float*>(ranks_[r].trial.get()), trial_elements() / total_});
      check(cudaMemcpyAsync(parts[r].whole, trial_values(r), bytes, cudaMemcpyHostToDevice,
                            ranks_[r].stream.get()),
            "copy from the host");
    }
    issue(Collective::Kind::kReduceScatter, parts);
    issue(Collective::Kind::kAllGather, parts);
    for (int r = 0; r < size(); ++r) {
      use_gpu(ranks_[r].ordinal);
      check(cudaMemcpyAsync(trial_values(r), parts[r].whole, bytes, cudaMemcpyDeviceToHost,
                            ranks_[r].stream.get()),
            "copy to the host");
    }
    trial_deadline_ = std::chrono::steady_clock::now() + kTrialDeadline;
  }

  bool has_passed_trial() {
    if (!std::ranges::all_of(ranks_, [&](const Rank& rank) { return is_idle(rank); })) return false;
    float sum_of_factors = 0;
    for (int rank = 0; rank < total_; ++rank) sum_of_factors += factor(rank);
    for (int r = 0; r < size(); ++r) {
      for (int64_t i = 0; i < trial_elements(); ++i) {
        if (trial_values(r)[i] != pattern(i) * sum_of_factors) {
          throw Error("NCCL gave cuda:{} wrong sums in a trial; {}", ranks_[r].ordinal, kCure);
        }
      }
    }
    for (Rank& rank : ranks_) rank.trial.reset();
    trial_host_.reset();
    return true;
  }

  void trust() {
    healthy_ = true;
    if (total_ > size()) watchdog_ = std::jthread(std::bind_front(&NcclCommunicator::watch, this));
  }

 private:
  struct Rank {
    int ordinal = 0;
    OwnedStream stream;
    OwnedEvent done;
    DeviceMemory trial;  // Freeing waits for the GPU, so after a hang it must follow the abort.
    Connection communicator;
  };

  struct Part {
    float* whole;
    int64_t slice;  // elements of each rank
  };

  int size() const { return static_cast<int>(ranks_.size()); }

  // Small whole numbers, so that sums are exact.
  static float pattern(int64_t element) { return static_cast<float>(element % 251); }
  static float factor(int rank) { return static_cast<float>(1 + rank % 8); }
  int64_t trial_elements() const { return round_up(kTrialElements, total_); }
  float* trial_values(int r) const {
    return reinterpret_cast<float*>(trial_host_.get()) + r * trial_elements();
  }

  // `parts` has each rank's part of one bucket, then of the next.
  void issue(Collective::Kind kind, const std::vector<Part>& parts) {
    const auto turn = issue_alone();
    const ncclResult_t status = nccl_.in_group(parts.size(), [&](int i) {
      const Rank& rank = ranks_[i % size()];
      const auto [whole, slice] = parts[i];
      float* own = whole + (first_ + i % size()) * slice;
      return kind == Collective::Kind::kReduceScatter
                 ? nccl_.reduce_scatter(whole, own, slice, ncclFloat32, ncclSum,
                                        rank.communicator.get(), rank.stream.get())
                 : nccl_.all_gather(own, whole, slice, ncclFloat32, rank.communicator.get(),
                                    rank.stream.get());
    });
    nccl_.check(status, "exchange data");
  }

  void check_links(const Rank& rank, const char* action) const {
    ncclResult_t failure = ncclSuccess;
    nccl_.check(nccl_.get_async_error(rank.communicator.get(), &failure), "report its state");
    nccl_.check(failure, action);
  }

  // When NCCL's network fails, its collectives only hang, and MPI's may be another that still
  // works.
  void watch(const std::stop_token& stop) const try {
    use_gpu(ranks_.front().ordinal);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any woken;
    while (!woken.wait_for(lock, stop, 1s, [&] { return stop.stop_requested(); })) {
      const auto turn = issue_together();  // A communicator serves one thread at a time.
      for (const Rank& rank : ranks_) check_links(rank, "reach another process");
    }
  } catch (const Error&) {
    mpi::abandon_job(std::current_exception());
  }

  // Collectives have no time limit of their own.
  bool is_idle(const Rank& rank) const {
    use_gpu(rank.ordinal);
    if (const cudaError_t status = cudaStreamQuery(rank.stream.get());
        status != cudaErrorNotReady) {
      check(status, "finish a trial of NCCL");
      return true;
    }
    check_links(rank, "finish a trial");
    if (std::chrono::steady_clock::now() > trial_deadline_) {
      throw Error("NCCL hung on cuda:{} in a trial; {}", rank.ordinal, kCure);
    }
    return false;
  }

  Nccl nccl_;
  int first_;
  int total_;
  OwnedEvent ready_;
  std::future<std::vector<Connection>> connecting_;
  PinnedMemory trial_host_;
  std::chrono::steady_clock::time_point trial_deadline_;
  std::vector<Rank> ranks_;
  bool healthy_ = false;
  std::jthread watchdog_;
};

void refuse_what_would_hang(const std::vector<int>& ordinals) {
  if (ordinals.empty() || std::set(ordinals.begin(), ordinals.end()).size() < ordinals.size()) {
    throw Error("NCCL needs a different GPU for each replica; use --all-reduce copy");
  }
  const char* blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
  if (ordinals.size() > 1 && blocking && std::string_view(blocking) == "1") {
    throw Error("NCCL would hang with CUDA_LAUNCH_BLOCKING=1; unset it, or use --all-reduce copy");
  }
}

// No process goes on to wait for one that has failed.
void in_every_process(const auto& work) {
  std::string failure;
  try {
    work();
  } catch (const Error& error) {
    failure = mpi::error_prefix() + error.what();
  }
  failure = mpi::first_of_all(failure);
  if (!failure.empty()) throw Error("{}", failure);
}

// Polls `is_done` until it has been true in every process. A failure in any ends the wait of all.
void await_every_process(const auto& is_done) {
  for (bool done = false;; std::this_thread::sleep_for(100us)) {
    in_every_process([&] { done = done || is_done(); });
    if (mpi::first_of_all(done ? "" : "waiting").empty()) return;
  }
}

}  // namespace

std::unique_ptr<Communicator> open_nccl(const NcclRanks& ranks) {
  setenv("NCCL_RUNTIME_CONNECT", "0", /*replace=*/0);  // So that it takes all its memory now.
  const Watch watch(kStartSeconds, fmt::format("NCCL hangs at its start; {}", kCure));
  std::unique_ptr<NcclCommunicator> communicator;
  std::string id;
  in_every_process([&] {
    refuse_what_would_hang(ranks.ordinals);
    communicator = std::make_unique<NcclCommunicator>(ranks);
    id = communicator->make_id();
  });
  communicator->start_connecting(ranks, mpi::first_of_all(id));
  await_every_process([&] { return communicator->has_connected(); });
  in_every_process([&] { communicator->start_trial(); });
  await_every_process([&] { return communicator->has_passed_trial(); });
  communicator->trust();
  return communicator;
}

}  // namespace nmt::cuda
