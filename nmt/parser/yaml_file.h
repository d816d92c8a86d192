// Reading config files, ours and other projects'. Every fault is an InputError that names the file.
#pragma once

#include "nmt/import/import.h"
#include "src/base/yaml.h"

namespace nmt {

// A map, or null for an empty file. JSON is YAML too.
YAML::Node load_yaml(const Path& file);

// The items of a list of maps pool their values under each key.
ForeignConfig read_foreign_config(const Path& file);

}  // namespace nmt
