// The stand-ins are worth only what they catch, so each test here breaks a contract on purpose.
#include <cublas_v2.h>
#include <gmock/gmock.h>
#include <nccl.h>

#include <array>
#include <cmath>

#include "src/cuda/runtime.h"
#include "tests/stand_in/launch.h"
#include "tests/stand_in/stand_in.h"
#include "tests/stand_in/threads.h"

namespace nmt {
namespace {

class StandIn : public ::testing::Test {
 protected:
  struct Gpu {
    explicit Gpu(int ordinal)
        : stream(cuda::create_stream(ordinal, false)),
          event(cuda::create_event(ordinal)),
          memory(cuda::allocate_on_gpu(ordinal, 1024)) {}
    float* floats() const { return reinterpret_cast<float*>(memory.get()); }

    cuda::OwnedStream stream;
    cuda::OwnedEvent event;
    cuda::DeviceMemory memory;
  };

  static void expect_fault(const std::string& text) {
    EXPECT_THAT(stand_in::take_faults(), ::testing::ElementsAre(::testing::HasSubstr(text)));
    cudaGetLastError();
  }

  Tensor view(void* start, int64_t count) {
    return {&buffer, static_cast<std::byte*>(start), 0, 1, count, count};
  }

  void run(stand_in::Launch launch) const {
    launch.stream = current.stream.get();
    if (!launch.kernel) launch.kernel = [] {};
    stand_in::launch(launch);
    cudaStreamSynchronize(launch.stream);
  }

  Buffer buffer;
  Gpu other{1};
  Gpu current{2};
};

TEST_F(StandIn, FreshMemoryIsNan) {
  float seen = 0;
  run({.tensors = {view(current.floats(), 256)}, .kernel = [&] { seen = current.floats()[255]; }});
  EXPECT_TRUE(std::isnan(seen));
}

TEST_F(StandIn, OnlyAWaitOrdersTwoStreams) {
  const Gpu producer(2);
  for (const bool waits : {true, false}) {
    int late = 0;
    for (int round = 0; round < 20; ++round) {
      bool produced = false;
      stand_in::launch({.stream = producer.stream.get(), .kernel = [&] { produced = true; }});
      cudaEventRecord(producer.event.get(), producer.stream.get());
      if (waits) cudaStreamWaitEvent(current.stream.get(), producer.event.get(), 0);
      run({.kernel = [&] { late += !produced && stand_in::threadIdx.x == 0; }});
      cudaStreamSynchronize(producer.stream.get());
    }
    EXPECT_EQ(late > 0, !waits) << late;
  }
}

TEST_F(StandIn, RefusesTheWrongGpu) {
  stand_in::launch({.stream = other.stream.get()});
  expect_fault("GPU 2 is current");
  cudaEventRecord(other.event.get(), current.stream.get());
  expect_fault("the event is GPU 1's");
  cudaSetDevice(0);
  expect_fault("not chosen");
}

TEST_F(StandIn, RefusesBadPointers) {
  float on_host = 0;
  run({.tensors = {view(other.floats(), 1)}});
  expect_fault("a pointer to GPU 1's memory");
  run({.tensors = {view(&on_host, 1)}});
  expect_fault("host memory");
  run({.tensors = {view(current.floats(), 257)}});
  expect_fault("past the end");
  run({.kernel = [&] { current.floats()[256] = 0; }});
  current.memory.reset();
  expect_fault("wrote just outside");
}

TEST_F(StandIn, RefusesBadLaunches) {
  run({.blocks = 0});
  expect_fault("a grid of 0");
  run({.blocks = int64_t{1} << 31});
  expect_fault("a grid of 2147483648");
  run({.threads = 1056});
  expect_fault("a block of 1056");
  run({.threads = 64, .kernel = [] {
         if (stand_in::threadIdx.x < 32) stand_in::wait_for_block();
       }});
  expect_fault("only part of a block");
  run({.kernel = [] {
    if (stand_in::threadIdx.x > 0) stand_in::exchange_in_warp(0, 1);
  }});
  expect_fault("only part of a warp");
}

TEST_F(StandIn, RefusesAMisalignedVectorAccess) {
  run({.kernel = [&] { stand_in::checked_access(current.floats() + 4, 16); }});
  EXPECT_THAT(stand_in::take_faults(), ::testing::IsEmpty());
  run({.kernel = [&] { stand_in::checked_access(current.floats() + 2, 16); }});
  expect_fault("misaligned");
}

TEST_F(StandIn, RefusesAWaitForAnUnrecordedEvent) {
  cudaStreamWaitEvent(current.stream.get(), other.event.get(), 0);
  expect_fault("never been recorded");
}

TEST_F(StandIn, RefusesBadProducts) {
  cublasHandle_t handle = nullptr;
  float* x = current.floats();
  const float one = 1;
  const auto multiply = [&](int lda) {
    cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 3, &one, x, CUDA_R_32F, lda, x, CUDA_R_32F,
                 3, &one, x + 8, CUDA_R_32F, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  };
  cublasCreate(&handle);
  cublasSetWorkspace(handle, x, 256);
  cublasSetStream(handle, current.stream.get());
  multiply(3);
  expect_fault("no workspace");
  cublasSetWorkspace(handle, x, 256);
  multiply(2);
  expect_fault("a leading dimension of 2 for 3 rows");
  cublasDestroy(handle);
}

TEST_F(StandIn, RefusesBadCollectives) {
  std::array<ncclComm_t, 2> ranks{};
  const auto connect = [&](std::array<int, 2> gpus) {
    ncclUniqueId id{};
    ncclGetUniqueId(&id);
    ncclGroupStart();
    for (const int rank : {0, 1}) {
      cudaSetDevice(gpus[rank]);
      ncclCommInitRank(&ranks[rank], 2, id, rank);
    }
    ncclGroupEnd();
  };
  connect({1, 1});
  expect_fault("one GPU is two ranks");
  for (ncclComm_t rank : ranks) ncclCommAbort(rank);

  connect({1, 2});
  const auto gather = [&](int rank, size_t count) {
    const Gpu& gpu = rank == 0 ? other : current;
    ncclAllGather(gpu.floats() + 100, gpu.floats(), count, ncclFloat32, ranks[rank],
                  gpu.stream.get());
  };
  const auto as_group = [&](std::initializer_list<std::array<int, 2>> calls) {
    ncclGroupStart();
    for (const auto [rank, count] : calls) gather(rank, count);
    ncclGroupEnd();
  };
  gather(0, 4);
  expect_fault("outside a group");
  as_group({{0, 4}});
  expect_fault("GPU 2 takes no part");
  as_group({{0, 4}, {0, 8}, {1, 8}, {1, 4}});
  expect_fault("differ in kind, size or order");
  for (ncclComm_t rank : ranks) ncclCommDestroy(rank);
}

class StandInGraphs : public StandIn {
 protected:
  cudaStream_t stream() const { return current.stream.get(); }
  void begin() const { cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal); }

  cudaError_t end() {
    cudaGraph_t graph = nullptr;
    if (const cudaError_t status = cudaStreamEndCapture(stream(), &graph)) return status;
    cudaGraphExec_t made = nullptr;
    cudaGraphInstantiate(&made, graph, 0);
    executable = {made, {2}};
    return cudaGraphDestroy(graph);
  }

  void replay() const {
    cudaGraphLaunch(executable.get(), stream());
    cudaStreamSynchronize(stream());
  }

  std::unique_ptr<CUgraphExec_st, cuda::DestroyOnGpu<cudaGraphExecDestroy>> executable;
};

TEST_F(StandInGraphs, CapturedWorkRunsOnlyWhenLaunchedAndThenEachTime) {
  int runs = 0;
  begin();
  stand_in::launch({.stream = stream(), .kernel = [&] { ++runs; }});
  ASSERT_EQ(end(), cudaSuccess);
  cudaStreamSynchronize(stream());
  EXPECT_EQ(runs, 0);
  replay();
  replay();
  EXPECT_EQ(runs, 2 * 32);  // A launch has one warp.
}

TEST_F(StandInGraphs, AStalePointerIsAFault) {
  begin();
  stand_in::launch({.stream = stream(), .tensors = {view(current.floats(), 1)}, .kernel = [] {}});
  ASSERT_EQ(end(), cudaSuccess);
  current.memory.reset();
  replay();
  expect_fault("a pointer to freed");
}

TEST_F(StandInGraphs, WhatCannotBeCapturedSpoilsTheCapture) {
  cudaEventRecord(current.event.get(), stream());
  void* address = nullptr;
  const std::map<std::string, std::function<void()>> breaches = {
      {"is being captured", [&] { cudaStreamSynchronize(stream()); }},
      {"may not allocate", [&] { cudaMalloc(&address, 4); }},
      {"outside its capture", [&] { cudaStreamWaitEvent(stream(), current.event.get(), 0); }},
      {"cannot be captured",
       [&] { cudaMemcpyPeerAsync(current.floats(), 2, other.floats(), 1, 4, stream()); }}};
  for (const auto& [fault, breach] : breaches) {
    begin();
    breach();
    EXPECT_EQ(end(), cudaErrorStreamCaptureInvalidated);
    expect_fault(fault);
  }
}

TEST_F(StandInGraphs, AForkedStreamMustJoinAgain) {
  const Gpu fork(2);
  begin();
  cudaEventRecord(current.event.get(), stream());
  cudaStreamWaitEvent(fork.stream.get(), current.event.get(), 0);
  stand_in::launch({.stream = fork.stream.get(), .kernel = [] {}});
  EXPECT_EQ(end(), cudaErrorStreamCaptureUnjoined);
  cudaEventSynchronize(current.event.get());
  expect_fault("recorded in a capture");
}

TEST(StandInAtExit, ALeakFailsTheProcess) {
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  const auto leak = [] {
    static_cast<void>(cuda::create_event(1).release());
    std::exit(EXIT_SUCCESS);
  };
  EXPECT_EXIT(leak(), ::testing::ExitedWithCode(EXIT_FAILURE), "leaked an event");
}

}  // namespace
}  // namespace nmt
