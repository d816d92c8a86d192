// The stand-in NCCL's rules between processes, each broken on purpose. The test is rank 0, and a
// fork of it rank 1.
#include <gmock/gmock.h>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <thread>

#include "src/cuda/runtime.h"
#include "tests/stand_in/stand_in.h"

namespace nmt {
namespace {

struct Rank {
  Rank(const ncclUniqueId& id, int rank, int gpu, int ranks = 2)
      : stream(cuda::create_stream(gpu, false)),
        memory(cuda::allocate_on_gpu(gpu, 1024)),
        host(cuda::allocate_pinned(gpu, 1024)) {
    ncclGroupStart();
    ncclCommInitRank(&communicator, ranks, id, rank);
    started = ncclGroupEnd();
  }
  ~Rank() { ncclCommAbort(communicator); }

  float* values() const { return reinterpret_cast<float*>(host.get()); }

  // One group, with an all-gather of so many copies of `value` for each of `counts`.
  void gather(std::initializer_list<size_t> counts, float value = 0) const {
    auto* all = reinterpret_cast<float*>(memory.get());
    std::fill_n(values(), 256, value);
    cudaMemcpyAsync(all, values(), 1024, cudaMemcpyHostToDevice, stream.get());
    ncclGroupStart();
    for (const size_t count : counts)
      ncclAllGather(all + 100, all, count, ncclFloat32, communicator, stream.get());
    ncclGroupEnd();
    cudaMemcpyAsync(values(), all, 1024, cudaMemcpyDeviceToHost, stream.get());
  }

  void reduce(ncclDataType_t type) const {
    ncclGroupStart();
    ncclReduceScatter(memory.get(), memory.get(), 2, type, ncclSum, communicator, stream.get());
    ncclGroupEnd();
  }

  void finish() const { cudaStreamSynchronize(stream.get()); }

  // Polls until the stream is done or the communicator has failed, or else gives ncclInProgress.
  ncclResult_t poll(int times) const {
    ncclResult_t failure = ncclSuccess;
    while (failure == ncclSuccess && cudaStreamQuery(stream.get()) == cudaErrorNotReady) {
      if (--times == 0) return ncclInProgress;
      ncclCommGetAsyncError(communicator, &failure);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return failure;
  }

  cuda::OwnedStream stream;
  cuda::DeviceMemory memory;
  cuda::PinnedMemory host;
  ncclComm_t communicator = nullptr;
  ncclResult_t started = ncclSuccess;
};

class StandInNccl : public testing::Test {
 protected:
  static constexpr int kPatient = 60'000;

  StandInNccl() { ncclGetUniqueId(&id); }
  ~StandInNccl() override {
    for (const pid_t child : children) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
    }
    stand_in::reset();
    EXPECT_THAT(stand_in::take_faults(), testing::IsEmpty());
  }

  pid_t start(const std::function<void()>& work) {
    if (children.emplace_back(fork()) != 0) return children.back();
    work();
    _exit(0);
  }

  static bool has_ended(pid_t child, int options = WNOHANG) {
    siginfo_t ended{};
    waitid(P_PID, child, &ended, WEXITED | WNOWAIT | options);
    return ended.si_pid != 0;
  }

  static void expect_fault(const std::string& text) {
    EXPECT_THAT(stand_in::take_faults(), testing::Contains(testing::HasSubstr(text)));
  }

  ncclUniqueId id{};
  std::vector<pid_t> children;
};

TEST_F(StandInNccl, AStartWaitsForEveryRankWithItsId) {
  ncclUniqueId other{};
  ncclGetUniqueId(&other);
  const pid_t stranger = start([&] { const Rank rank(other, 1, 1); });
  const pid_t first = start([&] { const Rank rank(id, 0, 0); });
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_FALSE(has_ended(first));
  EXPECT_EQ(Rank(id, 1, 1).started, ncclSuccess);
  EXPECT_TRUE(has_ended(first, /*options=*/0));
  EXPECT_FALSE(has_ended(stranger));

  EXPECT_NE(Rank(id, 0, 0, 1).started, ncclSuccess);
  expect_fault("an id serves for one start only");
}

TEST_F(StandInNccl, TwoProcessesCannotShareAGpu) {
  start([&] { const Rank rank(id, 1, 0); });
  EXPECT_EQ(Rank(id, 0, 0).started, ncclInvalidUsage);
}

TEST_F(StandInNccl, TheRanksMustAgreeOnTheirNumber) {
  start([&] { const Rank rank(id, 1, 1, 3); });
  EXPECT_NE(Rank(id, 0, 0).started, ncclSuccess);
  expect_fault("disagree about their numbers");
}

TEST_F(StandInNccl, ACollectiveWaitsForEveryRank) {
  const pid_t peer = start([&] {
    const Rank rank(id, 1, 1);
    raise(SIGSTOP);
    rank.gather({2}, 7);
    rank.finish();
  });
  const Rank rank(id, 0, 0);
  waitpid(peer, nullptr, WUNTRACED);
  rank.gather({2}, 5);
  EXPECT_EQ(rank.poll(100), ncclInProgress);
  kill(peer, SIGCONT);
  ASSERT_EQ(rank.poll(kPatient), ncclSuccess);
  EXPECT_THAT(std::vector(rank.values(), rank.values() + 4), testing::ElementsAre(5, 5, 7, 7));
}

TEST_F(StandInNccl, CollectivesMustComeInOneOrderAndInTheSameGroups) {
  for (const bool swapped : {true, false}) {
    ncclGetUniqueId(&id);
    start([&] {
      const Rank rank(id, 1, 1);
      rank.gather({swapped ? 8U : 4U});
      rank.gather({swapped ? 4U : 8U});
      for (int i = 0; i < 3; ++i) rank.finish();  // It goes on past its own faults.
    });
    const Rank rank(id, 0, 0);
    rank.gather({4, 8});
    rank.finish();
    expect_fault("differ in kind, size or order");
  }
}

TEST_F(StandInNccl, ACollectiveMustBeOfTheOthersKindAndType) {
  start([&] {
    const Rank rank(id, 1, 1);
    rank.gather({2});
    rank.finish();
  });
  const Rank rank(id, 0, 0);
  rank.reduce(ncclFloat16);
  expect_fault("only sums fp32");
  rank.reduce(ncclFloat32);
  rank.finish();
  expect_fault("differ in kind, size or order");
}

TEST_F(StandInNccl, CollectivesStayOutOfGraphs) {
  const Rank rank(id, 0, 0, 1);
  cudaStreamBeginCapture(rank.stream.get(), cudaStreamCaptureModeThreadLocal);
  rank.reduce(ncclFloat32);
  expect_fault("a captured collective");
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(rank.stream.get(), &graph), cudaErrorStreamCaptureInvalidated);
}

TEST_F(StandInNccl, AStartMustBeInAGroup) {
  ncclComm_t communicator = nullptr;
  EXPECT_NE(ncclCommInitRank(&communicator, 2, id, 0), ncclSuccess);
  expect_fault("outside a group");
}

TEST_F(StandInNccl, WithoutItsPeerACollectiveEndsOnlyByAnAbort) {
  for (const bool dies : {true, false}) {
    ncclGetUniqueId(&id);
    start([&] {
      const Rank rank(id, 1, 1);
      if (dies) raise(SIGKILL);
      ncclCommAbort(rank.communicator);
      pause();
    });
    const Rank rank(id, 0, 0);
    rank.gather({2});
    EXPECT_EQ(rank.poll(kPatient), ncclRemoteError);
    for (int i = 0; i < 100; ++i) EXPECT_EQ(cudaStreamQuery(rank.stream.get()), cudaErrorNotReady);
    ncclCommDestroy(rank.communicator);
    expect_fault("one that has failed must be aborted");
  }  // Freeing the memory waits for the stream, and so shows that the abort has ended its work.
}

}  // namespace
}  // namespace nmt
