#include "placement/hardware.h"

#include <gmock/gmock.h>

#include "tests/support/messages.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

using testing::HasSubstr;

DeviceSpec first(const std::string& description, const DeviceOptions& options = {}) {
  return described_devices(description, options).at(0);
}

std::vector<DeviceSpec> from_file(std::string_view yaml) {
  return described_devices(TempFolder().write("gpus.yaml", yaml), {});
}

TEST(HardwarePresets, HaveEightGpusToAnIslandAndCanBeJoined) {
  const std::vector<DeviceSpec> devices = described_devices("10xA100+h100", {});
  ASSERT_EQ(devices.size(), 11);
  EXPECT_EQ(devices[0].model, "a100-40gb");
  EXPECT_EQ(devices[10].model, "h100");
  EXPECT_EQ(devices[10].name(), "cuda:10");
  EXPECT_DOUBLE_EQ(link_between(devices[0], devices[7]).bandwidth, 0.717 * 300e9);
  EXPECT_DOUBLE_EQ(link_between(devices[7], devices[8]).bandwidth, 0.8 * 12.5e9);
  EXPECT_NE(devices[9].island, devices[10].island);
}

TEST(HardwarePresets, AutoIsTheFastestPrecisionThatAllHave) {
  EXPECT_EQ(first("a100").precision, Precision::kBf16);
  EXPECT_EQ(first("t4").precision, Precision::kFp16);
  EXPECT_EQ(first("v100").precision, Precision::kFp16);
  EXPECT_EQ(first("a100+v100").precision, Precision::kFp16);
  EXPECT_EQ(first("a100+k80").precision, Precision::kFp32);
}

TEST(HardwarePresets, TheRateIsThatOfThePrecision) {
  EXPECT_DOUBLE_EQ(first("t4").speeds.flops, 0.633 * 65e12);
  EXPECT_DOUBLE_EQ(first("v100").speeds.flops, 0.835 * 125e12);
  EXPECT_DOUBLE_EQ(first("v100", {.precision = Precision::kFp32}).speeds.flops, 0.859 * 15.7e12);
  EXPECT_DOUBLE_EQ(first("a100", {.precision = Precision::kTf32}).speeds.flops, 0.717 * 156e12);
}

TEST(HardwarePresets, SayWhatTheirSpeedsRestOn) {
  EXPECT_EQ(basis_of_speeds(described_devices("2xh200", {})),
            "h200 is fitted to timings by NVIDIA (aiconfigurator)");
  EXPECT_EQ(basis_of_speeds(described_devices("a40+a10", {})),
            "a10 in bf16 is a guess from its peak figures; a40 is fitted to timings by Vidur; the "
            "speed of PCIe is a guess");
  EXPECT_THAT(basis_of_speeds(described_devices("l40s", {.precision = Precision::kTf32})),
              HasSubstr("a guess"));
}

TEST(HardwarePresets, MemoryOptionsApply) {
  EXPECT_EQ(first("l4").memory_limit,
            22 * kGiB - kGpuContextBytes - kGpuLibraryBytes - kDescribedMarginBytes);
  EXPECT_EQ(first("l4", {.memory_fraction = 0.5}).memory_limit, 11 * kGiB);
  EXPECT_EQ(described_devices("2xl4", {.memory_limits = {kGiB, kMiB}}).at(1).memory_limit, kMiB);
}

TEST(HardwarePresets, RefusalsGiveTheReason) {
  EXPECT_THAT(error_of([] { first("2xz80"); }), HasSubstr("2xz80: there is no preset 'z80'"));
  EXPECT_THAT(error_of([] { first("0xt4"); }), HasSubstr("at least 1"));
  EXPECT_THAT(error_of([] { first("1024xt4+t4"); }), HasSubstr("at most 1024"));
  EXPECT_THAT(error_of([] { first("a100+v100", {.precision = Precision::kBf16}); }),
              HasSubstr("can compute in bf16"));
}

TEST(HardwareFiles, DescribeNewGpusAndOverridePresets) {
  const std::vector<DeviceSpec> devices = from_file(R"(gpus:
  - {name: Größer, count: 2, memory_gib: 8, memory_gbps: 100, fp32_tflops: 5, fp16_tflops: 40,
     link_gbps: 10}
  - {preset: a100, fp16_tflops: 200})");
  ASSERT_EQ(devices.size(), 3);
  EXPECT_EQ(devices[1].model, "Größer");
  EXPECT_EQ(devices[1].precision, Precision::kFp16);
  EXPECT_EQ(devices[1].memory_limit,
            8 * kGiB - kGpuContextBytes - kGpuLibraryBytes - kDescribedMarginBytes);
  EXPECT_DOUBLE_EQ(devices[1].speeds.flops, 0.75 * 40e12);
  EXPECT_DOUBLE_EQ(devices[2].speeds.flops, 0.717 * 200e12);
  EXPECT_DOUBLE_EQ(devices[2].speeds.memory_bandwidth, 0.9 * 1555e9);
  EXPECT_EQ(from_file("gpus: [{preset: t4, fp16_tflops: 0}]").at(0).precision, Precision::kFp32);
}

TEST(HardwareFiles, RefusalsGiveTheLineAndTheReason) {
  const auto refusal = [](const std::string& entry) {
    return error_of([&] { from_file("gpus:\n- preset: t4\n- " + entry); });
  };
  EXPECT_THAT(refusal("{preset: t4, speed: 1}"), HasSubstr("line 3: unknown name 'speed'"));
  EXPECT_THAT(refusal("{memory_gb: 1}"), HasSubstr("did you mean 'memory_gib'?"));
  EXPECT_THAT(refusal("{preset: t4}\n---\ngpus: []"), HasSubstr("more than one YAML document"));
  EXPECT_THAT(refusal("{preset: t4, count: 1.5}"), HasSubstr("line 3: count should be whole"));
  EXPECT_THAT(refusal("{count: 1, count: 2}"), HasSubstr("line 3: count is repeated"));
  EXPECT_THAT(refusal("{fp32_tflops: 0}"), HasSubstr("line 3: fp32_tflops should be a number"));
  EXPECT_THAT(refusal("{memory_gib: 8}"), HasSubstr("line 3: give memory_gbps or a preset"));
  EXPECT_THAT(error_of([] { from_file("gpus: []"); }), HasSubstr("'gpus:' and a list"));
}

}  // namespace
}  // namespace nmt
