#include "placement/report.h"

#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>

#include "src/base/durations.h"
#include "src/base/units.h"

namespace nmt {
namespace {

constexpr size_t kRunnersUpShown = 4;

std::string count_of(int64_t count, std::string_view one, std::string_view several = "") {
  if (count == 1) return fmt::format("1 {}", one);
  return several.empty() ? fmt::format("{} {}s", count, one) : fmt::format("{} {}", count, several);
}

std::string why_it_lost(const PlanEstimate& loser, const StepReport& winner) {
  if (!loser.fits())
    return fmt::format("the nearest that was tried does not fit, by {}",
                       format_bytes(loser.overflow));
  const double slower = 100 * (loser.seconds / winner.seconds - 1);
  if (slower < 0.5) return "no faster to speak of";
  const char* reason =
      loser.plan.devices_used() < winner.plan.devices_used() ? "it uses fewer devices"
      : loser.plan.group_size == 1 && loser.plan.micro_batches > winner.plan.micro_batches
          ? "it reads its weights for more micro-batches"
      : loser.plan.layer_shards() > winner.plan.layer_shards()
          ? "the shards of a layer wait for each other at every time step"
      : loser.plan.layer_shards() < winner.plan.layer_shards()
          ? "fewer devices share the work of each layer"
      : loser.plan.group_size > winner.plan.group_size
          ? "its layers wait longer for each other"
          : "more replicas have more gradients to exchange and fewer sentences each";
  return fmt::format("its step takes {:.0f}% longer: {}", slower, reason);
}

// Those that fit by their speed, then the others by how near they come.
std::vector<PlanEstimate> shown(std::vector<PlanEstimate> runners_up) {
  std::ranges::stable_sort(runners_up, {}, [](const PlanEstimate& estimate) {
    return std::pair(estimate.overflow, estimate.seconds);
  });
  runners_up.resize(std::min(runners_up.size(), kRunnersUpShown));
  return runners_up;
}

bool has_limit(const DeviceReport& device) { return device.limit_bytes < INT64_MAX / 2; }

std::string describe_changes(const std::vector<Change>& changes) {
  std::string helpful;
  std::vector<std::string> useless;
  for (const Change& change : changes) {
    if (change.verdict == Change::Verdict::kUseless) useless.push_back(change.options);
    if (change.verdict != Change::Verdict::kHelps) continue;
    helpful += fmt::format("  {}: {}{}\n", change.options, describe_gain(change),
                           change.alters_training ? "; it changes what is learnt" : "");
  }
  if (!helpful.empty())
    helpful.insert(0, "changes that help, with the most for each device first:\n");
  if (useless.empty()) return helpful;
  return helpful + fmt::format("changes that gain little: {}\n", fmt::join(useless, "; "));
}

OrderedJson to_json(const DeviceReport& device) {
  return {{"name", device.name},
          {"holds", device.holds},
          {"busy", device.busy},
          {"peak_bytes", device.peak_bytes},
          {"weight_bytes", device.weight_bytes},
          {"gradient_bytes", device.gradient_bytes},
          {"optimizer_bytes", device.optimizer_bytes},
          {"activation_bytes", device.activation_bytes()},
          {"limit_bytes", has_limit(device) ? OrderedJson(device.limit_bytes) : OrderedJson()},
          {"bytes_moved", device.bytes_moved},
          {"launches", device.launches}};
}

}  // namespace

std::string describe_layout(const Plan& plan) {
  std::string text = fmt::format("{} of {}, {}, {}, {}", count_of(plan.all_replicas(), "replica"),
                                 count_of(plan.group_size, "device"),
                                 count_of(std::ssize(plan.shards), "vocabulary shard"),
                                 count_of(plan.micro_batches, "micro-batch", "micro-batches"),
                                 count_of(plan.time_chunks, "time chunk"));
  if (plan.layer_shards() > 1) text += fmt::format(", {} layer shards", plan.layer_shards());
  if (!plan.overlap) text += ", without overlap";
  if (!plan.offloaded.empty())
    text += fmt::format(", {} updated on the host", count_of(std::ssize(plan.offloaded), "layer"));
  if (plan.processes > 1) text += fmt::format(", in {} processes", plan.processes);
  return text;
}

std::vector<std::string> holdings(const Plan& plan, int device) {
  std::vector<std::string> held;
  if (device >= plan.devices_used()) return held;
  for (const auto& [layer, positions] : plan.layers) {
    const auto shard = std::ranges::find(positions, device % plan.group_size);
    if (shard == positions.end()) continue;
    held.push_back(
        positions.size() == 1
            ? layer
            : fmt::format("{} ({} of {})", layer, shard - positions.begin() + 1, positions.size()));
  }
  std::stable_partition(held.begin(), held.end(),
                        [](const std::string& layer) { return layer.starts_with("encoder"); });
  for (const VocabularyShard& shard : plan.shards) {
    if (shard.device != device % plan.group_size) continue;
    held.push_back(fmt::format("vocabulary {}-{}", shard.target.begin, shard.target.end - 1));
  }
  return held;
}

std::string find_bottleneck(const Program& program, const Timeline& timeline,
                            const Omitted& omitted) {
  std::map<int, double> device_seconds;
  std::map<int, std::map<std::string_view, double>> layer_seconds;
  std::map<int, const Device*> devices;
  double passes_end = 0, on_host = 0;
  for (size_t i = 0; i < timeline.size(); ++i) {
    const Task& task = program.tasks()[i];
    if (task.traits.backward) passes_end = std::max(passes_end, timeline[i].end);
    if (task.device->spec().is_host) on_host += timeline[i].end - timeline[i].start;
    if (task.lane != Lane::kCompute || task.device->spec().is_host) continue;
    devices[task.device->index()] = task.device;
    const double seconds = omitted.times(task) * (timeline[i].end - timeline[i].start);
    device_seconds[task.device->index()] += seconds;
    layer_seconds[task.device->index()][task.traits.label] += seconds;
  }
  const auto largest = [](const auto& seconds) {
    return *std::max_element(seconds.begin(), seconds.end(),
                             [](const auto& a, const auto& b) { return a.second < b.second; });
  };
  const double step = duration(timeline) + omitted.seconds;
  const auto [busiest, busy] = largest(device_seconds);
  const auto [layer, seconds] = largest(layer_seconds[busiest]);
  const double tail = duration(timeline) - passes_end;
  std::string by_host =
      fmt::format("the update on the host, which takes {:.0f}% of the step", 100 * on_host / step);
  if (on_host > step / 2) return by_host;
  std::string cause;
  if (const double rest = step - on_host; busy >= 0.75 * rest) {
    cause = fmt::format("computation on {}, where {} takes {:.0f}% of the step",
                        devices[busiest]->name(), layer, 100 * seconds / step);
  } else if (tail - on_host > 0.25 * rest) {
    cause =
        fmt::format("exchanging gradients and updating, which take the last {:.0f}% of the step",
                    100 * tail / step);
  } else {
    cause =
        fmt::format("layers waiting for each other: even {} computes for only {:.0f}% of the step",
                    devices[busiest]->name(), 100 * busy / step);
  }
  return on_host > 0.05 * step ? cause + "; and " + by_host : cause;
}

std::string describe_gain(const Change& change) {
  return fmt::format("at least {:.0f} tokens/s on {}, {:.2f} times this plan's speed",
                     change.tokens_per_second, count_of(change.devices, "device"), change.speed_up);
}

std::string device_table(const StepReport& step) {
  constexpr auto kRow = "{:<8} {:>4} {:>10} {:>10} {:>10} {:>11} {:>10} {:>10} {:>10} {:>8}  {}\n";
  std::string text = fmt::format(kRow, "device", "busy", "weights", "gradients", "optimiser",
                                 "activations", "peak", "limit", "moved", "launches", "holds");
  std::vector<DeviceReport> devices = step.devices;
  if (step.host) devices.push_back(*step.host);
  for (const DeviceReport& device : devices) {
    if (device.holds.empty()) {
      text += fmt::format("{:<8} idle\n", device.name);
      continue;
    }
    text += fmt::format(kRow, device.name, fmt::format("{:.0f}%", 100 * device.busy),
                        format_bytes(device.weight_bytes), format_bytes(device.gradient_bytes),
                        format_bytes(device.optimizer_bytes),
                        format_bytes(device.activation_bytes()), format_bytes(device.peak_bytes),
                        has_limit(device) ? format_bytes(device.limit_bytes) : "-",
                        format_bytes(device.bytes_moved), device.launches,
                        fmt::format("{}", fmt::join(device.holds, ", ")));
  }
  return text;
}

std::string to_text(const PlanReport& forecast) {
  const StepReport& step = forecast.step;
  std::string text = fmt::format("{}\nplan: {}\n\n{}\n", forecast.subject,
                                 describe_layout(step.plan), device_table(step));
  text +=
      fmt::format("{}: {:.0f} tokens/s ({:.0f} target tokens/s), {:.1f} ms a step\n",
                  forecast.described ? "estimate for described hardware" : "predicted",
                  step.tokens_per_second(), step.target_tokens_per_second(), 1e3 * step.seconds);
  const double tokens = step.tokens_per_second() * step.seconds;
  text += fmt::format("range: {:.0f} to {:.0f} tokens/s; {}\n", tokens / forecast.most_seconds,
                      tokens / forecast.least_seconds, forecast.basis);
  text += fmt::format("bottleneck: {}\n", forecast.bottleneck);
  text += fmt::format("largest batch that fits this plan: {}{} sentences\n",
                      forecast.larger_may_fit ? "at least " : "about ", forecast.largest_batch);
  text += fmt::format("checkpoint: {}\n", format_bytes(forecast.checkpoint_bytes));
  text += fmt::format("host memory: about {}{}\n", format_bytes(forecast.host_bytes),
                      step.plan.processes > 1 ? " for each process" : "");
  if (const auto& run = forecast.run) {
    text += fmt::format("time: {} an epoch and {} for the run's {} steps, without validation\n",
                        format_time(run->epoch_seconds), format_time(run->seconds), run->steps);
    text += fmt::format("disk: at most {}, for {}\n",
                        format_bytes(run->checkpoints * forecast.checkpoint_bytes),
                        count_of(run->checkpoints, "checkpoint"));
  }
  if (!forecast.exchange.empty()) text += fmt::format("all-reduce: {}\n", forecast.exchange);
  for (const auto& [way, seconds] : forecast.other_exchanges) {
    text += fmt::format("  with {}: {:.1f} ms a step\n", all_reduce_name(way), 1e3 * seconds);
  }
  if (!forecast.runners_up.empty()) text += "runners-up:\n";
  for (const PlanEstimate& loser : shown(forecast.runners_up)) {
    const int shards = loser.plan.layer_shards();
    text += fmt::format("  {} of {}{}: {}\n", count_of(loser.plan.all_replicas(), "replica"),
                        count_of(loser.plan.group_size, "device"),
                        shards > 1 ? ", " + count_of(shards, "layer shard") : "",
                        why_it_lost(loser, step));
  }
  text += describe_changes(forecast.changes);
  for (const std::string& note : forecast.notes) text += fmt::format("note: {}\n", note);
  return text;
}

OrderedJson to_json(const StepReport& step) {
  auto devices = OrderedJson::array();
  for (const DeviceReport& device : step.devices) devices.push_back(to_json(device));
  OrderedJson json = {{"tokens_per_sec", step.tokens_per_second()},
                      {"target_tokens_per_sec", step.target_tokens_per_second()},
                      {"step_seconds", step.seconds},
                      {"replicas", step.plan.all_replicas()},
                      {"processes", step.plan.processes},
                      {"all_reduce", all_reduce_name(step.plan.all_reduce)},
                      {"vocab_shards", step.plan.shards.size()},
                      {"layer_shards", step.plan.layer_shards()},
                      {"micro_batches", step.plan.micro_batches},
                      {"time_chunks", step.plan.time_chunks},
                      {"softmax_block", step.plan.softmax_block},
                      {"devices", devices}};
  if (step.host) json["host"] = to_json(*step.host);
  return json;
}

OrderedJson to_json(const PlanReport& forecast) {
  OrderedJson json = to_json(forecast.step);
  json["estimate"] = forecast.described;
  const double tokens = forecast.step.tokens_per_second() * forecast.step.seconds;
  json["step_seconds_range"] = {forecast.least_seconds, forecast.most_seconds};
  json["tokens_per_sec_range"] = {tokens / forecast.most_seconds, tokens / forecast.least_seconds};
  json["basis"] = forecast.basis;
  json["bottleneck"] = forecast.bottleneck;
  json["largest_batch"] = forecast.largest_batch;
  json["checkpoint_bytes"] = forecast.checkpoint_bytes;
  json["host_memory_bytes"] = forecast.host_bytes;
  if (const auto& run = forecast.run) {
    json["run"] = {{"steps", run->steps},
                   {"epoch_hours", run->epoch_seconds / 3600},
                   {"hours", run->seconds / 3600},
                   {"checkpoints", run->checkpoints},
                   {"disk_bytes", run->checkpoints * forecast.checkpoint_bytes}};
  }
  json["changes"] = OrderedJson::array();
  for (const Change& change : forecast.changes) {
    if (change.verdict == Change::Verdict::kUnclear) continue;
    json["changes"].push_back({{"options", change.options},
                               {"helps", change.verdict == Change::Verdict::kHelps},
                               {"alters_training", change.alters_training},
                               {"tokens_per_sec", change.tokens_per_second},
                               {"devices", change.devices}});
  }
  json["notes"] = forecast.notes;
  for (const auto& [way, seconds] : forecast.other_exchanges) {
    json["step_seconds_with"][std::string(all_reduce_name(way))] = seconds;
  }
  json["runners_up"] = OrderedJson::array();
  for (const PlanEstimate& loser : shown(forecast.runners_up)) {
    json["runners_up"].push_back({{"replicas", loser.plan.all_replicas()},
                                  {"devices_per_replica", loser.plan.group_size},
                                  {"step_seconds", loser.seconds},
                                  {"layer_shards", loser.plan.layer_shards()},
                                  {"fits", loser.fits()},
                                  {"reason", why_it_lost(loser, forecast.step)}});
  }
  return json;
}

}  // namespace nmt
