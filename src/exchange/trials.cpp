#include "src/exchange/trials.h"

#include <numeric>

#include "src/backends/selection.h"
#include "src/base/context.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

constexpr double kTrialSeconds = 60;

// Small whole numbers, so that sums are exact.
float pattern(size_t element) { return static_cast<float>(1 + element % 7); }
float factor_of(size_t replica) { return static_cast<float>(1 + replica % 5); }

// The first pair whose copy arrives changed, in words; empty if there is none.
std::string find_corrupt_pair(const std::vector<DeviceSpec>& specs) {
  const Devices devices = open_devices(specs);
  Executor executor;
  std::vector<int32_t> sent(1024);
  for (const auto& from : devices) {
    for (const auto& to : devices) {
      if (from->spec().ordinal == to->spec().ordinal) continue;
      std::iota(sent.begin(), sent.end(), sent.back() + 1);
      Program program;
      const auto arrived = program.download<int32_t>(program.on(*to, program.upload(*from, sent)));
      std::string pair = fmt::format("from {} to {}", from->name(), to->name());
      const Watch watch(
          kTrialSeconds,
          "a trial copy " + pair + " hangs; --peer-access false sends copies through the host");
      const Schedule done = executor.run(std::move(program));
      if (!std::ranges::equal(arrived, sent)) return pair;
    }
  }
  return "";
}

}  // namespace

void try_copies(std::vector<DeviceSpec>& specs) {
  if (specs.size() == 1 || !specs.front().is_gpu()) return;
  const std::string pair = find_corrupt_pair(specs);
  if (pair.empty()) return;
  if (!specs.front().peer_access) {
    throw Error(
        "a trial copy {} arrived changed, even through the host; leave one of them out of "
        "--devices",
        pair);
  }
  warn(
      "a trial copy {} arrived changed, so copies will pass through the host. ACS or the IOMMU is "
      "the usual cause",
      pair);
  for (DeviceSpec& spec : specs) spec.peer_access = false;
  try_copies(specs);
}

std::vector<std::span<const float>> record_trial(Program& program, const Exchange& exchange) {
  if (exchange.all_replicas() == 1 || exchange.muted()) return {};
  const std::vector<Device*>& devices = exchange.devices();
  std::vector<Tensor> tensors;
  std::vector<float> values(size_t{4} * exchange.all_replicas());
  for (size_t d = 0; d < devices.size(); ++d) {
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = pattern(i) * factor_of(exchange.first_replica() + d);
    tensors.push_back(program.upload_floats(*devices[d], values));
  }
  program.traits = {.label = "a trial exchange", .exchange = true};
  exchange.reduce(program, tensors);
  exchange.broadcast(program, tensors);
  std::vector<std::span<const float>> sums;
  sums.reserve(tensors.size());
  for (const Tensor& tensor : tensors) sums.push_back(program.download(tensor));
  return sums;
}

void try_exchange(const Exchange& exchange, Executor& executor) {
  Program program;
  const auto sums = record_trial(program, exchange);
  const Schedule done = executor.run(std::move(program));
  float factor = 0;
  for (int replica = 0; replica < exchange.all_replicas(); ++replica) factor += factor_of(replica);
  for (size_t d = 0; d < sums.size(); ++d) {
    for (size_t i = 0; i < sums[d].size(); ++i) {
      if (sums[d][i] == pattern(i) * factor) continue;
      throw Error("{} got wrong sums in a trial exchange; try another --all-reduce",
                  exchange.devices()[d]->name());
    }
  }
}

}  // namespace nmt
