#include <gmock/gmock.h>

#include <algorithm>

#include "src/base/errors.h"
#include "tests/src/cuda/gpus.h"
#include "tests/src/ops/cases/cases.h"

namespace nmt {

bool has_nccl() {
  try {
    cuda::open_nccl({{visible_gpus() - 1}, 0, 1});
    return true;
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::ContainsRegex("no NCCL support|cannot load NCCL"));
    return false;
  }
}

bool has_cudnn() {
  try {
    cuda::open_cudnn(gpus(1)[0]);
    return true;
  } catch (const Error& error) {
    EXPECT_THAT(error.what(),
                testing::ContainsRegex("no cuDNN support|cannot load cuDNN|cuDNN is for CUDA"));
    return false;
  }
}

void expect_exchange_to_sum(const Devices& devices, const Exchange& exchange, Executor& executor) {
  const int count = static_cast<int>(devices.size());
  const int size = 37 * count;
  std::vector<std::vector<float>> inputs(count, std::vector<float>(size + 1));
  std::vector<float> sums(size);
  Program program;
  std::vector<Tensor> tensors;
  for (int d = 0; d < count; ++d) {
    for (int i = 0; i <= size; ++i) inputs[d][i] = static_cast<float>(i + d + 1);
    for (int i = 0; i < size; ++i) sums[i] += 2 * inputs[d][0] * inputs[d][i + 1];
    const Tensor input = program.temporary(*devices[d], 1, size + 1);
    const Tensor product = tensors.emplace_back(program.temporary(*devices[d], 1, size));
    program.add(Upload{input, inputs[d].data()});
    program.add(Matmul{product, input.slice_cols(0, 1), input.slice_cols(1, size)});
    program.add(Add{product, product, product});
  }
  program.traits.exchange = true;
  exchange.reduce(program, tensors);
  exchange.broadcast(program, tensors);
  program.traits.exchange = false;
  std::vector<std::span<const float>> results;
  results.reserve(count);
  for (int d = 0; d < count; ++d) {
    results.push_back(program.download(program.on(*devices[(d + 1) % count], tensors[d])));
  }
  const Schedule done = executor.run(std::move(program));
  for (const auto result : results) EXPECT_EQ(std::vector(result.begin(), result.end()), sums);
}

namespace {

class GpuOperation : public GpuTest, public testing::WithParamInterface<std::string> {};

TEST_P(GpuOperation, AgreesWithTheReference) { check_operation(GetParam(), gpus(1)[0]); }

INSTANTIATE_TEST_SUITE_P(, GpuOperation, testing::ValuesIn(operation_names()),
                         [](const auto& test) { return test.param; });

TEST_F(GpuTest, TensorCoreProductsAgreeWithTheReferenceToTheirPrecision) {
  if (cuda::survey().gpus.back().capability < 80) GTEST_SKIP() << "this GPU has no tf32 or bf16";
  for (const Precision precision : {Precision::kTf32, Precision::kBf16}) {
    for (const char* name : {"Matmul", "LstmForward", "LstmBackward"})
      check_operation(name, gpus(1, precision)[0]);
  }
}

TEST_F(GpuTest, CopiesBetweenDevicesSum) {
  const Devices devices = open_devices(gpus(3));
  Executor executor;
  for (int step = 0; step < 5; ++step) {
    expect_exchange_to_sum(devices, *exchange_by(Transport::kCopy, devices), executor);
  }
}

TEST_F(GpuTest, NcclSums) {
  if (!has_nccl()) GTEST_SKIP() << "NCCL is not installed";
  for (const int count : {1, 2, 3, 8}) {
    if (count > visible_gpus()) break;
    const Devices devices = open_devices(gpus(count));
    const auto exchange = exchange_by(Transport::kNccl, devices);
    Executor executor;
    for (int step = 0; step < 5; ++step) expect_exchange_to_sum(devices, *exchange, executor);
  }
}

TEST_F(GpuTest, ATimedLaunchPutsAStreamsTasksInOrder) {
  const Devices devices = open_devices(gpus(1));
  Program program;
  const Tensor values = program.zeros(*devices[0], 100, 100);
  program.add(Add{values, values, values});
  Schedule schedule(std::move(program));
  Executor executor;
  executor.launch(schedule, /*timed=*/true);
  const Timeline timeline = executor.finish();
  ASSERT_EQ(timeline.size(), 2);
  EXPECT_LT(timeline[0].start, timeline[0].end);
  EXPECT_LE(timeline[0].end, timeline[1].start);
  EXPECT_LT(timeline[1].start, timeline[1].end);
}

TEST_F(GpuTest, ARefusedAllocationLeavesTheGpuUsable) {
  std::vector<DeviceSpec> specs = gpus(1);
  specs[0].memory_limit = INT64_MAX;
  const Devices devices = open_devices(specs);
  EXPECT_THROW(devices[0]->pool().allocate(1 << 20, 1 << 20), OutOfMemory);
  Executor executor;
  expect_exchange_to_sum(devices, *exchange_by(Transport::kCopy, devices), executor);
}

}  // namespace
}  // namespace nmt
