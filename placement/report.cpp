#include "placement/report.h"

#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>

#include "src/base/units.h"

namespace nmt {
namespace {

constexpr size_t kRunnersUpShown = 4;

std::string count_of(int64_t count, std::string_view one, std::string_view several = "") {
  if (count == 1) return fmt::format("1 {}", one);
  return several.empty() ? fmt::format("{} {}s", count, one) : fmt::format("{} {}", count, several);
}

std::string why_it_lost(const PlanEstimate& loser, const StepReport& winner) {
  if (!loser.fits()) return fmt::format("does not fit, by {}", format_bytes(loser.overflow));
  const double slower = 100 * (loser.seconds / winner.seconds - 1);
  if (slower < 0.5) return "no faster to speak of";
  const char* reason =
      loser.plan.devices_used() < winner.plan.devices_used() ? "it uses fewer devices"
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

}  // namespace

std::string describe_layout(const Plan& plan) {
  std::string text = fmt::format("{} of {}, {}, {}, {}", count_of(plan.all_replicas(), "replica"),
                                 count_of(plan.group_size, "device"),
                                 count_of(std::ssize(plan.shards), "vocabulary shard"),
                                 count_of(plan.micro_batches, "micro-batch", "micro-batches"),
                                 count_of(plan.time_chunks, "time chunk"));
  if (plan.layer_shards() > 1) text += fmt::format(", {} layer shards", plan.layer_shards());
  if (!plan.overlap) text += ", without overlap";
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
  double passes_end = 0;
  for (size_t i = 0; i < timeline.size(); ++i) {
    const Task& task = program.tasks()[i];
    if (task.traits.backward) passes_end = std::max(passes_end, timeline[i].end);
    if (task.lane != Lane::kCompute) continue;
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
  const double tail = (duration(timeline) - passes_end) / step;
  if (busy < 0.75 * step && tail > 0.25) {
    return fmt::format("exchanging gradients and updating, which take the last {:.0f}% of the step",
                       100 * tail);
  }
  if (busy < 0.75 * step) {
    return fmt::format(
        "layers waiting for each other: even {} computes for only {:.0f}% of the step",
        devices[busiest]->name(), 100 * busy / step);
  }
  return fmt::format("computation on {}, where {} takes {:.0f}% of the step",
                     devices[busiest]->name(), layer, 100 * seconds / step);
}

std::string device_table(const std::vector<DeviceReport>& devices) {
  constexpr auto kRow = "{:<8} {:>4} {:>10} {:>10} {:>10} {:>11} {:>10} {:>10} {:>10} {:>8}  {}\n";
  std::string text = fmt::format(kRow, "device", "busy", "weights", "gradients", "optimiser",
                                 "activations", "peak", "limit", "moved", "launches", "holds");
  for (const DeviceReport& device : devices) {
    if (device.holds.empty()) {
      text += fmt::format("{:<8} idle\n", device.name);
      continue;
    }
    text += fmt::format(kRow, device.name, fmt::format("{:.0f}%", 100 * device.busy),
                        format_bytes(device.weight_bytes), format_bytes(device.gradient_bytes),
                        format_bytes(device.optimizer_bytes),
                        format_bytes(device.activation_bytes()), format_bytes(device.peak_bytes),
                        format_bytes(device.limit_bytes), format_bytes(device.bytes_moved),
                        device.launches, fmt::format("{}", fmt::join(device.holds, ", ")));
  }
  return text;
}

std::string to_text(const PlanReport& forecast) {
  const StepReport& step = forecast.step;
  std::string text = fmt::format("{}\nplan: {}\n\n{}\n", forecast.subject,
                                 describe_layout(step.plan), device_table(step.devices));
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
  for (const std::string& note : forecast.notes) text += fmt::format("note: {}\n", note);
  return text;
}

OrderedJson to_json(const StepReport& step) {
  auto devices = OrderedJson::array();
  for (const DeviceReport& device : step.devices) {
    devices.push_back({{"name", device.name},
                       {"holds", device.holds},
                       {"busy", device.busy},
                       {"peak_bytes", device.peak_bytes},
                       {"weight_bytes", device.weight_bytes},
                       {"gradient_bytes", device.gradient_bytes},
                       {"optimizer_bytes", device.optimizer_bytes},
                       {"activation_bytes", device.activation_bytes()},
                       {"limit_bytes", device.limit_bytes},
                       {"bytes_moved", device.bytes_moved},
                       {"launches", device.launches}});
  }
  return {{"tokens_per_sec", step.tokens_per_second()},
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
