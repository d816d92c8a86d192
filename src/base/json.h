// Reading JSON that may be damaged or foreign, and writing it.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace nmt {

using Json = nlohmann::json;
using OrderedJson = nlohmann::ordered_json;  // for people to read

constexpr size_t kMaxJsonBytes = size_t{4} << 20;
constexpr int kMaxJsonDepth = 16;

// Each throws InputError, without the file's name, unless it finds what is asked for.
Json parse_json_object(std::string_view text);
const Json& object_at(const Json& object, std::string_view key);
std::string text_at(const Json& object, const std::string& key);
double number_at(const Json& object, const std::string& key);
int64_t integer_at(const Json& object, const std::string& key, int64_t least, int64_t most);

// Bytes that are not UTF-8 are replaced. A negative indent puts it all on one line.
std::string to_text(const Json& json, int indent = -1);
std::string to_ordered_text(const OrderedJson& json, int indent = -1);

}  // namespace nmt
