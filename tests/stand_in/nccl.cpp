// The part of NCCL that the back end calls. The ranks may lie in several processes of one host, and
// one thread issues those of a process.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <random>
#include <utility>

#include "tests/stand_in/library.h"
#include "tests/stand_in/machine.h"
#include "tests/stand_in/peers.h"

using namespace nmt::stand_in;

namespace {

// An id's name lies at its end, behind zeros, so that only a copy of all its bytes will do.
constexpr size_t kNameAt = NCCL_UNIQUE_ID_BYTES / 2;

// This process's ranks of one communicator.
struct Clique {
  ~Clique() { peers.hang_up(); }

  int ranks = 0;          // in all processes
  std::vector<int> gpus;  // of those here
  Peers peers;
  std::vector<Mark> latest;                             // Its collectives run in order.
  std::future<std::optional<Contributions>> gathering;  // for the one under way
  int offered = 0;                                      // collectives
  bool in_open_group = false;
  bool aborted = false;
  bool lost_peer = false;  // Then its collectives never end, unless it is aborted.
};

// One rank's part in a collective.
struct Part {
  std::shared_ptr<Clique> clique;
  Contribution::Header header;
  const float* send = nullptr;
  float* receive = nullptr;
  cudaStream_t stream = nullptr;

  int gpu() const { return header.gpu; }
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct ncclComm {
  std::shared_ptr<Clique> clique;  // null until its group has ended well
  std::string name;
  Contribution::Header header;
};

namespace {

std::set<std::string> used_names;
thread_local std::vector<ncclComm_t> joiners;
thread_local std::vector<Part> group;
thread_local bool group_failed = false;  // Then none of it is issued.

ncclResult_t in_group(ncclResult_t status) {
  group_failed |= status != ncclSuccess;
  return status;
}

template <class Body>
ncclResult_t call(const char* function, const Body& body) {
  Machine& m = machine();
  return static_cast<ncclResult_t>(m.call(function, ncclSystemError, [&] {
    m.current_gpu();  // NCCL switches back to it after visiting its ranks' GPUs.
    if constexpr (std::is_void_v<decltype(body(m))>) {
      return body(m), ncclSuccess;
    } else {
      return body(m);
    }
  }));
}

void add_to_group(Machine& m, ncclComm_t communicator, bool reduces, const void* send,
                  void* receive, size_t count, cudaStream_t stream) {
  require(m.grouping_thread == std::this_thread::get_id(),
          "outside a group, this would wait for the other ranks for ever");
  Part part{m.get(communicator).clique, communicator->header, static_cast<const float*>(send),
            static_cast<float*>(receive), stream};
  require(part.clique != nullptr, "the communicator did not start");
  require(m.get(stream).queue->gpu == part.gpu(), "the stream is not on the rank's GPU");
  require(!stream->queue->capture, "a captured collective can deadlock");
  part.clique->in_open_group = true;
  part.header.reduces = reduces;
  part.header.count = static_cast<int64_t>(count);
  part.header.place = static_cast<int>(std::ranges::count(group, part.gpu(), &Part::gpu));
  group.push_back(std::move(part));
}

// Blocks until every rank has joined with the same id, which may be never.
ncclResult_t connect(Machine& m, const std::vector<ncclComm_t>& here) {
  const auto clique = std::make_shared<Clique>();
  const std::string name = m.get(here.front()).name;
  require(used_names.insert(name).second, "an id serves for one start only");
  Contributions own;
  for (ncclComm_t joiner : here) {
    require(m.get(joiner).name == name, "the ranks would not find each other");
    require(std::ranges::count(clique->gpus, joiner->header.gpu) == 0, "one GPU is two ranks");
    clique->gpus.push_back(joiner->header.gpu);
    own.push_back({joiner->header});
  }
  std::optional<Contributions> all;
  m.without_lock([&] { all = clique->peers.join(name, own); }, {here.begin(), here.end()});
  if (!all) return ncclRemoteError;
  std::set<int> gpus;
  for (const Contribution& one : *all) {
    require(one.header.ranks == std::ssize(*all) && one.header.rank == clique->ranks++,
            "the ranks disagree about their numbers");
    gpus.insert(one.header.gpu);
  }
  if (gpus.size() < all->size()) return ncclInvalidUsage;  // No process could know it alone.
  for (ncclComm_t joiner : here) joiner->clique = clique;
  return ncclSuccess;
}

// NCCL picks its algorithm by the whole group, so the groups must be alike too.
void expect_alike(const Contribution::Header& one, const Contribution::Header& other) {
  require(one.reduces == other.reduces && one.count == other.count && one.place == other.place,
          "the ranks' collectives differ in kind, size or order");
}

// Offers this process's values at the first call. True once `all` has every rank's.
bool gather(Machine& m, const std::vector<Part>& parts, Contributions& all) {
  Clique& clique = *parts.front().clique;
  if (clique.aborted || clique.lost_peer) return clique.aborted;
  if (!clique.gathering.valid()) {
    if (++clique.offered == m.options.cut_nccl_at) clique.peers.hang_up();
    Contributions own;
    for (const Part& part : parts) {
      const int64_t count = part.header.count * (part.header.reduces ? clique.ranks : 1);
      m.expect_valid({part.gpu(), part.send, count * 4});
      own.push_back({part.header, {part.send, part.send + count}});
    }
    clique.gathering = std::async(clique.peers.any() ? std::launch::async : std::launch::deferred,
                                  &Peers::all_gather, &clique.peers, std::move(own));
  }
  if (clique.gathering.wait_for(std::chrono::seconds(0)) == std::future_status::timeout)
    return false;
  std::optional<Contributions> gathered = clique.gathering.get();
  clique.lost_peer = !gathered;
  if (gathered) all = std::move(*gathered);
  return !clique.lost_peer;
}

void exchange(const std::vector<Part>& parts, const Contributions& all, bool corrupt) {
  if (parts[0].clique->aborted) return;
  const bool reduces = parts[0].header.reduces;
  const int64_t slice = parts[0].header.count;
  std::vector<float> whole(slice * all.size());
  for (const auto& [header, values] : all) {
    expect_alike(header, parts[0].header);
    if (!reduces) std::ranges::copy(values, whole.begin() + header.rank * slice);  // any bits
    for (size_t i = 0; reduces && i < whole.size(); ++i) whole[i] += values[i];
  }
  if (corrupt) whole.back() += 1;
  for (const Part& part : parts) {
    const float* from = whole.data() + (reduces ? part.header.rank * slice : 0);
    std::copy_n(from, reduces ? slice : whole.size(), part.receive);
  }
}

// Takes the first call made for each rank's GPU: together they must be one collective.
void enqueue_collective(Machine& m, std::vector<Part>& calls) {
  const Part first = calls.front();
  const int64_t slice = first.header.count;
  const int64_t whole = slice * first.clique->ranks;
  std::vector<Part> parts;
  Work work{.after = first.clique->latest};
  for (const int gpu : first.clique->gpus) {
    const auto found = std::ranges::find(calls, gpu, &Part::gpu);
    require(found != calls.end(), "GPU {} takes no part in a collective", gpu);
    const Part& part = parts.emplace_back(*found);
    calls.erase(found);
    require(part.clique == first.clique, "the ranks take their communicators in different orders");
    expect_alike(part.header, first.header);
    const float* large = part.header.reduces ? part.send : part.receive;
    const float* small = part.header.reduces ? part.receive : part.send;
    require(small == large + part.header.rank * slice || small + slice <= large ||
                small >= large + whole,
            "in place, a rank's small buffer must be its own slice of the large one");
    work.spans.insert(work.spans.end(), {{gpu, large, whole * 4}, {gpu, small, slice * 4}});
    work.after.push_back(m.end_of(part.stream));
  }
  const auto all = std::make_shared<Contributions>();
  work.ready = [&m, parts, all] { return gather(m, parts, *all); };
  work.run = [=, corrupt = m.options.corrupt_collectives] { exchange(parts, *all, corrupt); };
  const Mark done = m.enqueue(parts[m.random() % parts.size()].stream, std::move(work));
  for (const Part& part : parts) m.enqueue(part.stream, {.after = {done}});
  first.clique->latest = {done};
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t status) {
  if (status == ncclInvalidUsage) return "invalid usage";
  return status == ncclRemoteError ? "remote process exited" : "the stand-in failed";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return call(__func__, [&](Machine&) {
    *id = {};
    fmt::format_to(id->internal + kNameAt, "stand-in-nccl-{}-{}", getpid(), std::random_device()());
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank) {
  return in_group(call(__func__, [&](Machine& m) {
    require(m.grouping_thread == std::this_thread::get_id(),
            "outside a group, this would wait for the other ranks for ever");
    require(id.internal[kNameAt] != 0, "the id did not come from ncclGetUniqueId");
    require(rank >= 0 && rank < ranks, "there is no rank {} among {}", rank, ranks);
    *communicator =
        m.create("an NCCL communicator",
                 ncclComm{nullptr, id.internal + kNameAt, {rank, ranks, m.current_gpu()}});
    joiners.push_back(*communicator);
  }));
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  return call(__func__, [&](Machine& m) {
    require(m.get(communicator).clique != nullptr, "one that did not start must be aborted");
    require(!communicator->clique->lost_peer, "one that has failed must be aborted");
    if (!communicator->clique->latest.empty()) m.finish(communicator->clique->latest.front());
    m.destroy(communicator);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  return call(__func__, [&](Machine& m) {
    if (const auto& clique = m.get(communicator).clique) {
      clique->aborted = true;
      clique->peers.hang_up();
    }
    m.destroy(communicator);
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* error) {
  *error = call(__func__, [&](Machine& m) {
    const auto& clique = m.get(communicator).clique;
    require(!clique || !clique->in_open_group, "the communicator is in use, in an open group");
    return clique && clique->lost_peer ? ncclRemoteError : ncclSuccess;
  });
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  const ncclResult_t status = call(__func__, [&](Machine& m) {
    m.expect_no_collective_under_way();
    group_failed = false;
    m.grouping_thread = std::this_thread::get_id();
  });
  std::this_thread::sleep_for(std::chrono::microseconds(200));  // Time for others to intrude.
  return status;
}

ncclResult_t ncclGroupEnd() {
  std::vector<Part> calls = std::exchange(group, {});
  const std::vector<ncclComm_t> joining = std::exchange(joiners, {});
  Machine& m = machine();
  {
    const std::lock_guard lock(m.mutex);  // The group closes even if this call is made to fail.
    m.grouping_thread = {};
    for (const Part& part : calls) part.clique->in_open_group = false;
  }
  if (std::exchange(group_failed, false)) return ncclSystemError;
  return call(__func__, [&](Machine&) {
    require(calls.empty() || joining.empty(), "a group both connects and exchanges");
    while (!calls.empty()) enqueue_collective(m, calls);
    return joining.empty() ? ncclSuccess : connect(m, joining);
  });
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t communicator, cudaStream_t stream) {
  return in_group(call(__func__, [&](Machine& m) {
    require(type == ncclFloat32 && op == ncclSum, "the stand-in only sums fp32");
    add_to_group(m, communicator, /*reduces=*/true, send, receive, count, stream);
  }));
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return in_group(call(__func__, [&](Machine& m) {
    require(type == ncclFloat32, "the stand-in only gathers fp32");
    add_to_group(m, communicator, /*reduces=*/false, send, receive, count, stream);
  }));
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

const bool kExported = export_functions(
    {NMT_EXPORT(ncclGetErrorString), NMT_EXPORT(ncclGetUniqueId), NMT_EXPORT(ncclCommInitRank),
     NMT_EXPORT(ncclCommDestroy), NMT_EXPORT(ncclCommAbort), NMT_EXPORT(ncclCommGetAsyncError),
     NMT_EXPORT(ncclGroupStart), NMT_EXPORT(ncclGroupEnd), NMT_EXPORT(ncclReduceScatter),
     NMT_EXPORT(ncclAllGather)});
