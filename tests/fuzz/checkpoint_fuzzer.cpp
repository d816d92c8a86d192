// Safetensors files, config.json and state.json.
#include <cmath>
#include <nlohmann/json.hpp>

#include "nmt/checkpoint/records.h"
#include "nmt/checkpoint/safetensors.h"
#include "src/base/checksum.h"
#include "src/base/json.h"
#include "tests/fuzz/fuzz.h"

namespace nmt {
namespace {

void check_safetensors(std::string_view bytes) {
  const MemoryFile file(bytes);
  const auto opened = unless_refused([&] {
    return SafetensorsFile(file.path(), {{"a", {1, 2}}, {"b", {1}}});
  });
  if (!opened) return;
  int finite = 0;
  opened->read([&](size_t, int64_t, std::span<float> values) {
    for (const float value : values) finite += std::isfinite(value) ? 1 : 0;
  });
  require(finite == 3, "an accepted file gives every value");
}

// These two get past a length and a checksum, which mutation alone would seldom do.
std::string file_with_header(std::string_view header) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length)
      .append(header)
      .append(3 * sizeof(float), '\0');
}

std::string with_checksum(std::string_view text) {
  Json json = parse_json_object(text);
  json.erase("crc32");
  json["crc32"] = checksum(to_text(json));
  return to_text(json);
}

}  // namespace

void fuzz(std::string_view input) {
  check_safetensors(input);
  check_safetensors(file_with_header(input));
  if (const auto config = unless_refused([&] { return parse_config(input); })) {
    const std::string text = config_text(*config);
    require(config_text(parse_config(text)) == text, "a config survives saving");
  }
  if (const auto state = unless_refused([&] { return parse_state(with_checksum(input)); })) {
    const std::string text = state_text(*state);
    require(state_text(parse_state(text)) == text, "a state survives saving");
  }
}

}  // namespace nmt
