#include "nmt/checkpoint/records.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "nmt/config/option_table.h"
#include "src/base/checksum.h"
#include "src/base/json.h"

namespace nmt {
namespace {

constexpr int64_t kMaxCount = int64_t{1} << 53;
constexpr int kIndent = 2;

int64_t count_at(const Json& object, const std::string& key) {
  return integer_at(object, key, 0, kMaxCount);
}

uint32_t checksum_at(const Json& object, const std::string& key) {
  return integer_at(object, key, 0, UINT32_MAX);
}

template <class Enum>
Enum choice_at(const Json& object, const std::string& key) {
  const std::string name = text_at(object, key);
  if (const std::optional<Enum> choice = from_name<Enum>(name)) return *choice;
  throw InputError(R"("{}" must be one of {}, not "{:.40}")", key, names(Enum{}), name);
}

// A path can hold any bytes, and a JSON string cannot. Such a word is the list of its bytes.
Json word_json(const std::string& word) {
  return valid_utf8(word) == word ? Json(word)
                                  : Json(std::vector<uint8_t>(word.begin(), word.end()));
}

std::string word_in(const Json& json) {
  if (json.is_string()) return json.get<std::string>();
  if (!json.is_array() ||
      !std::all_of(json.begin(), json.end(), std::mem_fn(&Json::is_number_unsigned)))
    return to_text(json);
  const auto bytes = json.get<std::vector<uint8_t>>();
  return {bytes.begin(), bytes.end()};
}

// As a config file would hold them.
Json options_json(auto config) {
  using enum ValueType::Kind;
  const OptionTable table(config);
  Json json = Json::object();
  for (const auto& [name, words] : table.given()) {
    const ValueType::Kind kind = table.find(name)->type.kind;
    if (kind == kInteger || kind == kNumber || kind == kFlag) {
      json[name] = Json::parse(words.front());
    } else {
      Json list = Json::array();
      for (const std::string& word : words) list.push_back(word_json(word));
      json[name] = list.size() == 1 && list[0].is_string() ? list[0] : list;
    }
  }
  return json;
}

// Leaves out whatever a checkpoint must not set, and options of later releases.
TrainConfig options_at(const Json& object, const std::string& key) {
  TrainConfig config;
  const OptionTable table(config);
  for (const auto& entry : object_at(object, key).items()) {
    const OptionInfo* option = table.find(entry.key());
    if (option == nullptr || !(option->traits & (kKept | kFixed))) continue;
    Words words;
    for (const Json& word : entry.value()) {  // A lone value is a list of itself.
      words.push_back(word_in(word));
    }
    option->set(option->checked(words));
  }
  return config;
}

std::string model_key(std::string_view option) {
  std::string key(option);
  std::ranges::replace(key, '-', '_');
  return key;
}

ModelConfig parse_model(const Json& json, int64_t version) {
  const auto words = [&](const char* key) {
    return static_cast<int>(integer_at(json, key, kEndId + 1, kMaxVocabulary));
  };
  ModelConfig model{words("source_vocab_size"), words("target_vocab_size")};
  JobConfig config;
  const OptionTable table(config);
  for (const OptionInfo& row : table.rows()) {
    if (!row.to_model || row.first_format > version) continue;
    const std::string key = model_key(row.name);
    if (!json.contains(key)) throw InputError(R"("{}" is missing)", key);
    const bool is_name = row.type.kind == ValueType::Kind::kChoice;
    row.set(row.checked({is_name ? text_at(json, key) : to_text(json[key])}, '"' + key + '"'));
    row.to_model(model);
  }
  if (model.tying == Tying::kAll && model.source_vocab_size != model.target_vocab_size) {
    throw InputError("all embeddings are tied, but the vocabularies differ in size");
  }
  return model;
}

// The plain keys are the source's, and the target's too unless it has its own.
Json tokenizer_json(const TokenizerSettings& settings) {
  Json json = {{"kind", name_of(settings.source.kind)},
               {"normalization", name_of(settings.source.normalization)},
               {"bpe_marker", settings.bpe_marker}};
  if (settings.target != settings.source) {
    json["target"] = {{"kind", name_of(settings.target.kind)},
                      {"normalization", name_of(settings.target.normalization)}};
  }
  return json;
}

TokenizerSettings parse_tokenizer(const Json& json) {
  const auto splitting = [](const Json& side) {
    const auto kind = choice_at<TokenizerKind>(side, "kind");
    if (kind == TokenizerKind::kAuto) throw InputError(R"(the tokenizer's "kind" cannot be auto)");
    return Splitting{kind, choice_at<Normalization>(side, "normalization")};
  };
  return {splitting(json), splitting(json.contains("target") ? object_at(json, "target") : json),
          text_at(json, "bpe_marker")};
}

Json profile_json(const SourceProfile& profile) {
  std::string characters;
  for (const char32_t character : profile.characters) append_character(characters, character);
  return {{"kind", name_of(profile.kind)},
          {"characters", characters},
          {"abbreviations", fmt::format("{}", fmt::join(profile.hints.abbreviations, " "))},
          {"openers", fmt::format("{}", fmt::join(profile.hints.openers, " "))},
          {"copies_numbers", profile.copies_numbers},
          {"has_capitals", profile.has_capitals}};
}

SourceProfile parse_profile(const Json& json) {
  const std::u32string characters = characters_of(text_at(json, "characters"));
  SourceProfile profile{.kind = choice_at<SourceKind>(json, "kind"),
                        .characters = {characters.begin(), characters.end()},
                        .copies_numbers = json.value("copies_numbers", Json()) == true,
                        .has_capitals = json.value("has_capitals", Json()) == true};
  const auto words_at = [&](const char* key) {
    const std::string text = text_at(json, key);
    const std::vector<std::string_view> words = split_words(text);
    return std::set<std::string>(words.begin(), words.end());
  };
  profile.hints = {words_at("abbreviations"), words_at("openers")};
  return profile;
}

}  // namespace

std::string config_text(const ConfigRecord& config) {
  const ModelConfig& model = config.model;
  Json shape = {{"source_vocab_size", model.source_vocab_size},
                {"target_vocab_size", model.target_vocab_size}};
  const Json options = options_json(config_for(model));
  for (const auto& option : options.items()) shape[model_key(option.key())] = option.value();
  Json json = {{"format_version", kFormatVersion},
               {"model", shape},
               {"crc32", config.checksums},
               {"decoding", options_json(config.decoding)}};
  if (config.lengths.longest_source > 0) json["longest_source"] = config.lengths.longest_source;
  if (config.lengths.longest_target > 0) {
    json["longest_target"] = config.lengths.longest_target;
    json["length_ratio"] = config.lengths.ratio;
  }
  if (config.tokenizer) json["tokenizer"] = tokenizer_json(*config.tokenizer);
  if (config.profile) json["sources"] = profile_json(*config.profile);
  if (config.int8) json["precision"] = name_of(Precision::kInt8);
  return to_text(json, kIndent) + '\n';
}

ConfigRecord parse_config(std::string_view text) {
  const Json json = parse_json_object(text);
  const int64_t version = integer_at(json, "format_version", 1, kMaxCount);
  if (version > kFormatVersion) {
    throw NewerFormat("it has format {}, and this release reads up to {}; use a later nmt_train",
                      version, kFormatVersion);
  }
  ConfigRecord config{.model = parse_model(object_at(json, "model"), version)};
  if (json.contains("tokenizer")) config.tokenizer = parse_tokenizer(object_at(json, "tokenizer"));
  if (json.contains("sources")) config.profile = parse_profile(object_at(json, "sources"));
  config.int8 = json.value("precision", Json()) == name_of(Precision::kInt8);
  const auto length = [&](const char* key) {
    return json.contains(key) ? static_cast<int>(integer_at(json, key, 0, UINT16_MAX)) : 0;
  };
  config.lengths = {length("longest_source"), length("longest_target")};
  if (config.lengths.longest_target > 0)
    config.lengths.ratio = std::clamp<double>(number_at(json, "length_ratio"), 0, UINT16_MAX);
  if (json.contains("crc32")) {
    const Json& files = object_at(json, "crc32");
    for (const auto& file : files.items()) {
      config.checksums[file.key()] = checksum_at(files, file.key());
    }
  }
  if (json.contains("decoding"))
    config.decoding = resolve<DecodeConfig>(options_at(json, "decoding"));
  return config;
}

std::string state_text(const RunState& state) {
  const Progress& progress = state.progress;
  Json json = {{"step", progress.step},
               {"epoch", progress.position.epoch},
               {"batch", progress.position.index},
               {"loss_sum", progress.loss_sum},
               {"loss_tokens", progress.loss_tokens},
               {"skipped_in_a_row", progress.skipped_in_a_row},
               {"validation_due", progress.validation_due},
               {"validations_without_gain", progress.validations_without_gain},
               {"options", options_json(state.config)},
               {"corpus", state.corpus},
               {"validation", state.validation},
               {"config_crc32", state.config_checksum}};
  if (const auto& best = progress.best) {
    json["best"] = {{"step", best->step}, {"score", best->score}};
    if (std::isfinite(best->perplexity)) json["best"]["perplexity"] = best->perplexity;
  }
  json["reading"] = state.by_early_rules ? 1 : 2;
  if (const auto& scale = progress.loss_scale) {
    json["loss_scale"] = {{"value", static_cast<int64_t>(scale->value)},
                          {"steady_steps", scale->steady_steps}};
  }
  if (!progress.pinned.empty()) json["pinned"] = progress.pinned;
  if (state.origin) {
    json["origin"] = {{"model", word_json(state.origin->model)},
                      {"weights_crc32", state.origin->weights_checksum}};
  }
  json["crc32"] = checksum(to_text(json));
  return to_text(json, kIndent) + '\n';
}

RunState parse_state(std::string_view text) {
  Json json = parse_json_object(text);
  const uint32_t expected = checksum_at(json, "crc32");
  json.erase("crc32");
  if (checksum(to_text(json)) != expected) throw InputError("it fails its checksum");

  RunState state{
      .progress = {.step = count_at(json, "step"),
                   .position = {.epoch = count_at(json, "epoch"), .index = count_at(json, "batch")},
                   .loss_sum = number_at(json, "loss_sum"),
                   .loss_tokens = count_at(json, "loss_tokens"),
                   .skipped_in_a_row = count_at(json, "skipped_in_a_row"),
                   .validation_due = json.value("validation_due", Json()) == true,
                   .validations_without_gain = count_at(json, "validations_without_gain")},
      .config = options_at(json, "options"),
      .corpus = text_at(json, "corpus"),
      .validation = text_at(json, "validation"),
      .config_checksum = checksum_at(json, "config_crc32")};
  state.by_early_rules = json.value("reading", Json(1)) == 1;
  if (json.contains("best")) {
    const Json& best = object_at(json, "best");
    state.progress.best = {.step = count_at(best, "step"), .score = number_at(best, "score")};
    if (best.contains("perplexity"))
      state.progress.best->perplexity = number_at(best, "perplexity");
  }
  if (json.contains("loss_scale")) {
    const Json& scale = object_at(json, "loss_scale");
    state.progress.loss_scale = {.value = static_cast<float>(integer_at(
                                     scale, "value", 1, static_cast<int64_t>(LossScale::kLargest))),
                                 .steady_steps = count_at(scale, "steady_steps")};
  }
  for (const Json& step : json.value("pinned", Json::array())) {
    if (!step.is_number_unsigned()) throw InputError(R"("pinned" must be a list of steps)");
    state.progress.pinned.insert(step.get<int64_t>());
  }
  if (json.contains("origin")) {
    const Json& origin = object_at(json, "origin");
    state.origin = {.model = word_in(origin.value("model", Json(""))),
                    .weights_checksum = checksum_at(origin, "weights_crc32")};
  }
  return state;
}

}  // namespace nmt
