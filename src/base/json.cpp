#include "src/base/json.h"

#include <nlohmann/json.hpp>

#include "src/base/errors.h"

namespace nmt {
namespace {

const Json& member(const Json& object, std::string_view key, bool (Json::*is_kind)() const,
                   std::string_view kind) {
  const auto found = object.find(std::string(key));
  if (found == object.end()) throw InputError("\"{}\" is missing", key);
  if (!((*found).*is_kind)()) throw InputError("\"{}\" must be {}", key, kind);
  return *found;
}

}  // namespace

Json parse_json_object(std::string_view text) {
  if (text.size() > kMaxJsonBytes) throw InputError("it is over {} MiB long", kMaxJsonBytes >> 20);
  // Copying and printing a value recurse, and this kind of parsing is quadratic in the objects.
  int objects = 0;
  const auto limit = [&](int depth, Json::parse_event_t event, Json&) {
    if (depth > kMaxJsonDepth) throw InputError("it is nested over {} deep", kMaxJsonDepth);
    if (event == Json::parse_event_t::object_end && ++objects > 10'000)
      throw InputError("it has too many objects");
    return true;
  };
  Json json;
  try {
    json = Json::parse(text, limit);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();  // after the library's number, in brackets
    throw InputError("it is not JSON: {:.200}", reason.substr(reason.find(' ') + 1));
  }
  if (!json.is_object()) throw InputError("it is not a JSON object");
  return json;
}

const Json& object_at(const Json& object, std::string_view key) {
  return member(object, key, &Json::is_object, "an object");
}

std::string text_at(const Json& object, const std::string& key) {
  return member(object, key, &Json::is_string, "a string");
}

double number_at(const Json& object, const std::string& key) {
  return member(object, key, &Json::is_number, "a number");
}

int64_t integer_at(const Json& object, const std::string& key, int64_t least, int64_t most) {
  const Json& number = member(object, key, &Json::is_number_integer, "a whole number");
  const auto value = number.get<int64_t>();
  if (value < least || value > most || (number.is_number_unsigned() && value < 0)) {
    throw InputError("\"{}\" must be from {} to {}, not {}", key, least, most, to_text(number));
  }
  return value;
}

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string to_ordered_text(const OrderedJson& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace nmt
