#include "nmt/parser/yaml_file.h"

#include "nmt/io/line_reader.h"
#include "nmt/parser/parser.h"
#include "src/base/errors.h"
#include "src/base/json.h"

namespace nmt {
namespace {

// Of the keys and values once aliases are expanded, which could go on without end.
constexpr size_t kMaxSettingBytes = size_t{128} << 10;

struct Flattener {
  const Path& file;
  size_t bytes = 0;

  Settings flatten(const YAML::Node& node, const std::string& key, int line, int depth) {
    bytes += 1 + key.size() + node.Scalar().size();
    if (depth > kMaxJsonDepth || bytes > kMaxSettingBytes)
      throw InputError("{} is too large or nested too deeply to be a config", file.string());
    if (node.IsMap()) return flatten_map(node, key, depth);
    const std::string place = fmt::format("{}:{}", file.string(), line);
    if (!node.Scalar().empty()) return {{key, {{node.Scalar()}, place}}};
    if (node.size() == 0) return {{key, {{}, place}}};
    Settings settings;
    for (const YAML::Node& item : node) {
      for (const auto& [name, setting] : flatten(item, key, line, depth + 1)) {
        Words& words = settings.try_emplace(name, Setting{{}, setting.place}).first->second.words;
        words.insert(words.end(), setting.words.begin(), setting.words.end());
      }
    }
    return settings;
  }

  Settings flatten_map(const YAML::Node& map, const std::string& section, int depth) {
    Settings settings;
    for (const auto& entry : map) {
      const std::string& name = entry.first.Scalar();
      const int line = entry.first.Mark().line + 1;
      // YAML's merge key, whose values yield to the map's own.
      if (name == "<<") {
        settings.merge(flatten(entry.second, section, line, depth + 1));
        continue;
      }
      const std::string key = section.empty() ? name : section + '.' + name;
      for (const auto& [inner, setting] : flatten(entry.second, key, line, depth + 1))
        settings[inner] = setting;
    }
    return settings;
  }
};

}  // namespace

YAML::Node load_yaml(const Path& file) {
  LineReader reader(file);
  return parse_yaml(read_text(reader, kMaxConfigBytes), file.string(), "'option: value'");
}

ForeignConfig read_foreign_config(const Path& file) {
  return {file, Flattener{file}.flatten_map(load_yaml(file), "", 0)};
}

}  // namespace nmt
