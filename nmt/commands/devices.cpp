#include <fmt/ranges.h>

#include "nmt/cli/settings.h"
#include "nmt/commands/commands.h"
#include "src/cpu/host.h"
#include "src/cuda/cuda.h"

namespace nmt {

// Lists what is there without touching it. Given --devices, it also says what a job would get.
int run_devices(const Options& options) {
  const cpu::Host host = cpu::survey();
  std::string text =
      fmt::format("{:<8} {}, {} core(s), {}; cpu:0-N divides them among N + 1 devices\n", "cpu:0",
                  host.model, host.cores, format_bytes(host.memory));
  const cuda::Survey survey = cuda::survey();
  for (size_t i = 0; i < survey.gpus.size(); ++i) {
    const cuda::Gpu& gpu = survey.gpus[i];
    text += fmt::format("{:<8} {}, sm_{}, {}", fmt::format("cuda:{}", i), gpu.model, gpu.capability,
                        format_bytes(gpu.memory));
    if (!gpu.peers.empty()) {
      text += fmt::format("; direct links to cuda:{}", fmt::join(gpu.peers, ", cuda:"));
    } else if (survey.gpus.size() > 1) {
      text += "; reaches other GPUs through the host";
    }
    text += '\n';
  }
  if (survey.gpus.empty()) text += fmt::format("No GPU is visible: {}\n", survey.why_none);

  if (!options.values().empty()) {
    text += "\nWith these options:\n";
    for (const DeviceSpec& device : select_devices(device_options(options))) {
      text += fmt::format("{:<8} up to {}, {}{}\n", device.name(),
                          format_bytes(device.memory_limit), name_of(device.precision),
                          device.is_gpu() ? "" : fmt::format(", {} thread(s)", device.threads));
    }
  }
  print(text);
  return 0;
}

}  // namespace nmt
