#include "placement/plan_file.h"

#include <fmt/ranges.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "placement/all_reduce.h"
#include "src/base/errors.h"
#include "src/base/json.h"
#include "src/program/measure.h"

namespace nmt {
namespace {

constexpr int kFormatVersion = 3;
constexpr int kMaxCount = 1 << 16;

Json parse_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxJsonBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file && !file.eof()) throw InputError("it cannot be read");
  text.resize(file.gcount());
  return parse_json_object(text);
}

// The object, which has exactly these keys.
const Json& object(const Json& value, std::string_view what, const std::vector<std::string>& keys) {
  if (!value.is_object()) throw InputError("{} should be an object", what);
  for (const auto& item : value.items()) {
    if (std::find(keys.begin(), keys.end(), item.key()) == keys.end()) {
      throw InputError("{} has the unknown name \"{}\"; the names are {}", what, item.key(),
                       fmt::join(keys, ", "));
    }
  }
  for (const std::string& key : keys) {
    if (!value.contains(key)) throw InputError("{} lacks \"{}\"", what, key);
  }
  return value;
}

int integer(const Json& value, std::string_view what, int64_t least, int64_t most) {
  if (!value.is_number_integer() || value.get<int64_t>() < least || value.get<int64_t>() > most) {
    if (least == most) throw InputError("{} is {} but should be {}", what, value.dump(), least);
    throw InputError("{} is {} but should be a whole number from {} to {}", what, value.dump(),
                     least, most);
  }
  return value.get<int>();
}

// A shard's rows start where the previous shard's end, and the last ends the vocabulary.
Range rows(const Json& value, const std::string& what, int64_t begin, int vocabulary, bool last) {
  if (!value.is_array() || value.size() != 2) throw InputError("{} should be [first, end]", what);
  integer(value[0], "the start of " + what, begin, begin);
  return {begin,
          integer(value[1], fmt::format("the end of {} (of a vocabulary of {})", what, vocabulary),
                  last ? std::max<int64_t>(vocabulary, begin + 1) : begin + 1, vocabulary)};
}

void read_shards(const Json& shards, const Problem& problem, Plan& plan) {
  if (!shards.is_array() || shards.empty())
    throw InputError("\"vocabulary\" should list the shards");
  std::set<int> devices;
  VocabularyShard shard;
  for (const Json& entry : shards) {
    const std::string name = fmt::format("shard {}", plan.shards.size());
    const bool last = plan.shards.size() + 1 == shards.size();
    object(entry, name, {"device", "source", "target"});
    shard = {integer(entry["device"], name + "'s device", 0, plan.group_size - 1),
             rows(entry["source"], name + "'s source rows", shard.source.end,
                  problem.source_vocabulary, last),
             rows(entry["target"], name + "'s target rows", shard.target.end,
                  problem.target_vocabulary, last)};
    if (!devices.insert(shard.device).second)
      throw InputError("device {} has two shards; join them", shard.device);
    if (problem.joint_vocabulary && shard.source != shard.target) {
      throw InputError(
          "{} should have the same source and target rows, since the embeddings are tied", name);
    }
    plan.shards.push_back(shard);
  }
}

// A device, or a list with that of each shard.
std::vector<int> read_layer(const Json& value, const Load& layer, int group_size) {
  std::vector<int> devices;
  for (const Json& entry : value.is_array() ? value : Json::array({value})) {
    const int device = integer(entry, layer.name + "'s device", 0, group_size - 1);
    if (std::ranges::count(devices, device) > 0)
      throw InputError("{} has two shards on device {}; join them", layer.name, device);
    devices.push_back(device);
  }
  if (devices.empty() || std::ssize(devices) > std::max(layer.units, 1)) {
    throw InputError("{} should have {}", layer.name,
                     layer.units > 0 ? fmt::format("from 1 to {} devices", layer.units)
                                     : "one device, since only recurrent layers can be divided");
  }
  return devices;
}

std::set<std::string> read_offloaded(const Json& list, const std::vector<std::string>& layers) {
  const auto is_layer = [&](const Json& name) {
    return name.is_string() && std::ranges::count(layers, name.get<std::string>()) > 0;
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_layer))
    throw InputError("\"offload\" should list some of {}", fmt::join(layers, ", "));
  return list.get<std::set<std::string>>();
}

std::vector<Speeds> read_speeds(const Json& list) {
  std::vector<Speeds> all;
  for (const Json& line : list) {
    const auto speeds = parse_speeds(line.is_string() ? line.get<std::string>() : "");
    if (!speeds) throw InputError("\"speeds\" is damaged, and may be left out");
    all.push_back(*speeds);
  }
  return all;
}

SavedKernels read_kernels(const Json& value) {
  object(value, "\"kernels\"", {"hardware", "lstm_kernel", "cuda_graphs"});
  if (!value["hardware"].is_string()) throw InputError("hardware should be text");
  if (value["lstm_kernel"] != "cudnn" && value["lstm_kernel"] != "fused")
    throw InputError("lstm_kernel should be cudnn or fused");
  if (!value["cuda_graphs"].is_boolean()) throw InputError("cuda_graphs should be true or false");
  return {value["hardware"].get<std::string>(), value["lstm_kernel"] == "cudnn",
          value["cuda_graphs"].get<bool>()};
}

// Up to format 2, a run kept its kernels in a file beside its plan.
void add_kernels_beside(const std::filesystem::path& path, Json& plan) {
  const std::filesystem::path beside = path.parent_path() / "tuning.json";
  if (plan.value("format_version", Json()) == kFormatVersion || !std::filesystem::exists(beside))
    return;
  Json& kernels = plan["kernels"] = parse_file(beside);
  if (kernels.contains("cuda_graphs")) kernels["cuda_graphs"] = kernels["cuda_graphs"] == "true";
}

SavedPlan from_json(Json json, const Problem& problem) {
  if (const Json version = json.value("format_version", Json(1));
      version < 1 || version > kFormatVersion)
    throw InputError("its format is {}, and this nmt_train reads 1 to {}", version.dump(),
                     kFormatVersion);
  json.emplace("softmax_block", kSmallestSoftmaxBlock);
  json.emplace("overlap", true);
  json.emplace("offload", Json::array());
  json.emplace("speeds", Json::array());
  json.emplace("kernels", nullptr);
  object(json, "the plan",
         {"format_version", "devices", "processes", "replicas", "devices_per_replica", "layers",
          "vocabulary", "micro_batches", "time_chunks", "softmax_block", "all_reduce", "overlap",
          "offload", "speeds", "kernels"});
  SavedPlan saved;
  for (const Json& name : json["devices"]) {
    saved.devices.push_back(name.is_string() ? name.get<std::string>() : name.dump());
  }
  saved.speeds = read_speeds(json["speeds"]);
  if (!json["kernels"].is_null()) saved.kernels = read_kernels(json["kernels"]);
  Plan& plan = saved.plan;
  plan.kernels = problem.kernels;
  plan.processes = problem.cluster.processes;
  if (json["processes"] != plan.processes) {
    throw InputError("it is for {} process(es), and this job has {}", json["processes"].dump(),
                     plan.processes);
  }
  const int replicas = integer(json["replicas"], "replicas", 1, kMaxCount / 4);
  if (replicas % plan.processes != 0)
    throw InputError("replicas should be a multiple of processes");
  plan.replicas = replicas / plan.processes;
  plan.group_size = integer(json["devices_per_replica"], "devices_per_replica", 1, kMaxCount / 64);
  if (plan.devices_used() > std::ssize(problem.devices)) {
    throw InputError("it needs {} devices, but --devices gives {}", plan.devices_used(),
                     problem.devices.size());
  }
  plan.micro_batches = integer(json["micro_batches"], "micro_batches", 1, kMostMicroBatches);
  plan.time_chunks = integer(json["time_chunks"], "time_chunks", 1, kMaxCount);
  plan.softmax_block = integer(json["softmax_block"], "softmax_block", 1, kLargestSoftmaxBlock);
  if (!json["overlap"].is_boolean()) throw InputError("overlap should be true or false");
  plan.overlap = json["overlap"].get<bool>();

  const auto way =
      find_all_reduce(json["all_reduce"].is_string() ? json["all_reduce"].get<std::string>() : "");
  if (!way) {
    throw InputError("all_reduce is {} but should be one of {}", json["all_reduce"].dump(),
                     fmt::join(kAllReduceNames, ", "));
  }
  // A plan made for GPUs also runs where NCCL cannot.
  const bool possible =
      way != AllReduce::kNccl || nccl_can_serve(problem, {plan.replicas, plan.group_size});
  plan.all_reduce = possible ? *way : all_reduce_without_nccl(problem.cluster);

  std::vector<std::string> names;
  names.reserve(problem.layers.size());
  for (const Load& layer : problem.layers) names.push_back(layer.name);
  const Json& layers = object(json["layers"], "\"layers\"", names);
  for (const Load& layer : problem.layers)
    plan.layers[layer.name] = read_layer(layers[layer.name], layer, plan.group_size);
  read_shards(json["vocabulary"], problem, plan);
  plan.offloaded = read_offloaded(json["offload"], problem.layer_names);
  return saved;
}

}  // namespace

std::string plan_to_json(const SavedPlan& saved) {
  const Plan& plan = saved.plan;
  OrderedJson shards = OrderedJson::array();
  for (const VocabularyShard& shard : plan.shards) {
    shards.push_back({{"device", shard.device},
                      {"source", {shard.source.begin, shard.source.end}},
                      {"target", {shard.target.begin, shard.target.end}}});
  }
  OrderedJson layers = OrderedJson::object();
  for (const auto& [name, devices] : plan.layers)
    layers[name] = devices.size() == 1 ? OrderedJson(devices.front()) : OrderedJson(devices);
  OrderedJson json = {{"format_version", kFormatVersion},
                      {"devices", saved.devices},
                      {"processes", plan.processes},
                      {"replicas", plan.all_replicas()},
                      {"devices_per_replica", plan.group_size},
                      {"layers", layers},
                      {"vocabulary", shards},
                      {"micro_batches", plan.micro_batches},
                      {"time_chunks", plan.time_chunks},
                      {"softmax_block", plan.softmax_block},
                      {"all_reduce", all_reduce_name(plan.all_reduce)}};
  if (!plan.overlap) json["overlap"] = false;
  if (!plan.offloaded.empty()) json["offload"] = plan.offloaded;
  if (saved.kernels) {
    json["kernels"] = {{"hardware", saved.kernels->hardware},
                       {"lstm_kernel", saved.kernels->cudnn ? "cudnn" : "fused"},
                       {"cuda_graphs", saved.kernels->graphs}};
  }
  for (const Speeds& speeds : saved.speeds) json["speeds"].push_back(format_speeds(speeds));
  return to_ordered_text(json, 2) + '\n';
}

std::optional<PlanOutline> read_outline(const std::filesystem::path& path) try {
  if (!std::filesystem::is_regular_file(path))
    return std::nullopt;  // A pipe can be read only once.
  const Json json = parse_file(path);
  const Json& plan = json.contains("plan") ? json["plan"] : json;
  PlanOutline outline;
  for (const auto& layer : plan.at("layers").items()) outline.layers.push_back(layer.key());
  for (const Json& shard : plan.at("vocabulary"))
    outline.vocabulary = std::max(outline.vocabulary, shard.at("target").at(1).get<int>());
  return outline;
} catch (const std::exception&) {
  return std::nullopt;
}

SavedPlan read_plan(const std::filesystem::path& path, const Problem& problem) {
  try {
    const Json json = parse_file(path);
    // The output of `plan --json` has the plan beside its figures.
    Json plan = json.contains("plan") ? object_at(json, "plan") : json;
    add_kernels_beside(path, plan);
    return from_json(plan, problem);
  } catch (const InputError& error) {
    throw InputError("{} cannot be used as a plan: {}", path.string(), error.what());
  }
}

}  // namespace nmt
