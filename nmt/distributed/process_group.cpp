#include "nmt/distributed/process_group.h"

#include <fmt/ranges.h>

#include "nmt/distributed/distributed_engine.h"
#include "nmt/distributed/message.h"
#include "nmt/engine/devices.h"
#include "nmt/engine/trial.h"
#include "src/base/checksum.h"
#include "src/base/errors.h"
#include "src/base/files.h"

namespace nmt {
namespace {

// What stands for a file that a process cannot see. Only the first needs any.
constexpr std::string_view kUnseen = "?";

std::string describe_contents(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return std::string(kUnseen);
  return fmt::format("a file with checksum {:08x}", checksum(MappedFile(path).bytes()));
}

// By option, all that the processes must agree on. A file counts by its contents.
OptionValues shared_values(const OptionTable& options) {
  OptionValues values = options.given();
  std::erase_if(values,
                [&](const auto& entry) { return options.find(entry.first)->traits & kLocal; });
  for (auto& [name, words] : values) {
    for (std::string& word : words) {
      if (options.find(name)->type.is_path(word)) word = describe_contents(word);
    }
  }
  return values;
}

void compare_options(const OptionTable& options, int processes) {
  if (processes == 1) return;
  OptionValues ours = shared_values(options);
  for (int process = 1; process < processes; ++process) {
    auto theirs = Message::from(process).take<OptionValues>();
    for (const auto& [name, words] : theirs) ours[name];
    for (const auto& [name, words] : ours) {
      const auto agree = [](const std::string& one, const std::string& other) {
        return one == other || one == kUnseen || other == kUnseen;
      };
      if (std::ranges::equal(words, theirs[name], agree)) continue;
      const auto shown = [](const Words& given) {
        return given.empty() ? "not given" : fmt::format("{}", fmt::join(given, " and "));
      };
      throw InputError(
          "the processes disagree: --{} is {} here, but {} for {}. Give all the same options and "
          "files",
          name, shown(words), shown(theirs[name]), mpi::name_of_process(process));
    }
  }
}

std::string describe(const std::vector<DeviceSpec>& devices) {
  return fmt::format("{} {} device(s) in {}", devices.size(), name_of(devices.front().kind),
                     name_of(devices.front().precision));
}

std::vector<DeviceSpec> training_devices(const ProcessGroup& group) {
  return with_cudnn(ready_devices(group.config, group.membership), *group.config.lstm_kernel);
}

TrainResult follow(const ProcessGroup& group, const OptionTable& options) {
  Message(shared_values(options)).send_to(0);
  std::vector<DeviceSpec> devices;
  for (;;) {
    Message message = Message::from(0);
    const auto request = message.take<Request>();
    if (request == Request::kExit) return message.take<TrainResult>();
    if (request != Request::kFindDevices) {
      group.serve(request, message, devices);
      continue;
    }
    devices = training_devices(group);
    Message(describe(devices), devices.front().lstm_library != nullptr).send_to(0);
    for (const DeviceSpec& device : devices)
      Message(device.memory_limit, device.memory_available, device.host_memory).send_to(0);
  }
}

}  // namespace

std::vector<DeviceSpec> ProcessGroup::find_devices() const {
  for (int process = 1; process < membership.cluster.processes; ++process)
    Message(Request::kFindDevices).send_to(process);
  std::vector<DeviceSpec> devices = training_devices(*this);
  for (int process = 1; process < membership.cluster.processes; ++process) {
    Message reply = Message::from(process);
    if (const auto theirs = reply.take<std::string>(); theirs != describe(devices)) {
      throw InputError(
          "the processes disagree: this one has {}, but {} has {}. Give all the same --devices and "
          "--precision",
          describe(devices), mpi::name_of_process(process), theirs);
    }
    const bool has_library = reply.take<bool>();
    for (DeviceSpec& device : devices) {
      reply = Message::from(process);
      device.memory_limit = std::min(device.memory_limit, reply.take<int64_t>());
      device.memory_available = std::min(device.memory_available, reply.take<int64_t>());
      device.host_memory = std::min(device.host_memory, reply.take<int64_t>());
      if (!has_library) device.lstm_library.reset();
    }
  }
  return devices;
}

TrialResult ProcessGroup::try_placement(const Placement& placement) const {
  for (int process = 1; process < membership.cluster.processes; ++process)
    placement_message(Request::kTry, placement).send_to(process);
  TrialResult all = run_trial(placement);
  for (int process = 1; process < membership.cluster.processes; ++process) {
    auto theirs = Message::from(process).take<TrialResult>();
    const std::string name = mpi::name_of_process(process);
    all.seconds = std::max(all.seconds, theirs.seconds);
    for (auto& [what, values] : theirs.results)
      all.results[what + " in " + name] = std::move(values);
    if (!theirs.failure.empty() && (all.failure.empty() || theirs.fatal))
      all.failure = name + ": " + theirs.failure;
    all.out_of_memory |= theirs.out_of_memory;
    all.fatal |= theirs.fatal;
  }
  return all;
}

TrainResult ProcessGroup::run(const OptionTable& options,
                              const std::function<TrainResult()>& lead) {
  membership = mpi::join(config.stall_timeout->count());
  try {
    const bool leads = membership.cluster.process == 0;
    if (leads) compare_options(options, membership.cluster.processes);
    const TrainResult result = leads ? lead() : follow(*this, options);
    for (int process = 1; leads && process < membership.cluster.processes; ++process)
      Message(Request::kExit, result).send_to(process);
    mpi::leave();
    return result;
  } catch (...) {
    if (membership.cluster.processes == 1) throw;
    mpi::abandon_job(std::current_exception());
  }
}

}  // namespace nmt
