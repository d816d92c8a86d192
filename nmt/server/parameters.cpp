#include "nmt/server/parameters.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "nmt/io/unicode.h"

namespace nmt {
namespace {

constexpr size_t kMostFields = 100;

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view digits = text.substr(i + 1, 2);
    uint8_t byte = 0;
    if (text[i] == '%' && digits.size() == 2 &&
        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end()) {
      plain += static_cast<char>(byte);
      i += 2;
    } else {
      plain += text[i] == '+' ? ' ' : text[i];
    }
  }
  return plain;
}

void add_field(Json& fields, std::string_view name, std::string_view value) {
  if (fields.size() == kMostFields) throw InputError("the form has over {} fields", kMostFields);
  if (valid_utf8(value) != value) throw InputError("the form's {:.40} is not UTF-8", name);
  if (!fields.emplace(std::string(name), value).second)
    throw InputError("the form has {:.40} twice; for a list, send JSON", name);
}

void add_urlencoded(Json& fields, std::string_view form) {
  for (const std::string_view field : split_words(form, "&")) {
    const size_t equals = std::min(field.find('='), field.size());
    add_field(fields, percent_decoded(field.substr(0, equals)),
              percent_decoded(field.substr(std::min(equals + 1, field.size()))));
  }
}

// The value of `name=`, quoted or not, among a header's parameters.
std::string_view header_parameter(std::string_view header, std::string_view name) {
  for (std::string_view part : split_words(header, ";\r\n")) {
    part = trim(part);
    if (!part.starts_with(name) || !part.substr(name.size()).starts_with('=')) continue;
    part.remove_prefix(name.size() + 1);
    return part.size() > 1 && part.starts_with('"') ? part.substr(1, part.size() - 2) : part;
  }
  throw InputError("the multipart form lacks a {}", name);
}

void add_multipart(Json& fields, std::string_view content_type, const std::string& body) {
  constexpr size_t kLongestBoundary = 70;  // RFC 2046
  constexpr std::string_view kBlankLine = "\r\n\r\n";
  const std::string_view boundary = header_parameter(content_type, "boundary");
  const std::string delimiter = fmt::format("\r\n--{}", boundary.substr(0, kLongestBoundary));
  const std::string text = "\r\n" + body;
  for (size_t start = text.find(delimiter); start != text.npos;) {
    const size_t end = text.find(delimiter, start += delimiter.size());
    const std::string_view part = std::string_view(text).substr(start, end - start);
    if (part.starts_with("--")) return;
    const size_t blank = part.find(kBlankLine);
    if (blank == part.npos) break;
    add_field(fields, header_parameter(part.substr(0, blank), "name"),
              part.substr(blank + kBlankLine.size()));
    start = end;
  }
  throw InputError("the multipart form is cut off or damaged");
}

const Json* find(const Json& parameters, const char* name) {
  const auto found = parameters.find(name);
  return found == parameters.end() || found->is_null() ? nullptr : &*found;
}

}  // namespace

Json parameters_of(const HttpRequest& request) {
  const std::string type = lower_case(request.content_type);
  // curl -d calls JSON a form, unless it is told otherwise.
  if (type.starts_with("application/json") || request.body.starts_with('{')) {
    try {
      return parse_json_object(request.body);
    } catch (const InputError& error) {
      throw InputError("the body cannot be read: {}", error.what());
    }
  }
  Json fields = Json::object();
  add_urlencoded(fields, request.query);
  if (type.starts_with("multipart/form-data")) {
    add_multipart(fields, request.content_type, request.body);
  } else {
    add_urlencoded(fields, request.body);
  }
  return fields;
}

std::optional<std::string> text_in(const Json& parameters, const char* name) {
  return find(parameters, name) ? std::optional(text_at(parameters, name)) : std::nullopt;
}

std::optional<double> number_in(const Json& parameters, const char* name, double least,
                                double most) {
  const Json* given = find(parameters, name);
  if (!given) return std::nullopt;
  double number = given->is_number() ? given->get<double>() : NAN;
  if (const auto* text = given->get_ptr<const std::string*>()) {
    const char* end = text->data() + text->size();
    if (std::from_chars(text->data(), end, number).ptr != end) number = NAN;
  }
  if (number >= least && number <= most) return number;
  throw InputError(R"("{}" must be a number from {} to {})", name, least, most);
}

std::optional<int64_t> integer_in(const Json& parameters, const char* name, double least,
                                  double most) {
  const std::optional<double> number = number_in(parameters, name, least, most);
  if (!number) return std::nullopt;
  if (*number != std::floor(*number)) throw InputError(R"("{}" must be a whole number)", name);
  return static_cast<int64_t>(*number);
}

bool is_set(const Json& parameters, const char* name) {
  const Json* given = find(parameters, name);
  return given && !given->empty() && *given != false && *given != 0 && *given != Json("");
}

HttpResponse json_response(const OrderedJson& body, int status) {
  return {status, "application/json", to_ordered_text(body) + '\n'};
}

}  // namespace nmt
