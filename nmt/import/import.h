// Converts the configs of tf-seq2seq and tensorflow/nmt into ours.
#pragma once

#include <optional>

#include "nmt/config/values.h"

namespace nmt {

struct Setting {
  Words words;        // none for null or an empty string
  std::string place;  // FILE:LINE
};

// By key. Nested keys are joined by dots.
using Settings = std::map<std::string, Setting, std::less<>>;

struct ForeignConfig {
  Path file;
  Settings settings;
};

// One config of ours, as YAML; later files win. Throws InputError for what we cannot build.
std::string import_configs(const std::vector<ForeignConfig>& configs);

// The name of a project whose configs have this key.
std::optional<std::string_view> project_with_key(std::string_view key);

}  // namespace nmt
