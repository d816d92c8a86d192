// POST /translate and GET /languages.
#include <unicode/locid.h>

#include <nlohmann/json.hpp>

#include "nmt/server/api.h"

namespace nmt {
namespace {

void require(const Json& parameters, const char* name) {
  if (!is_set(parameters, name)) throw InputError("Invalid request: missing {} parameter", name);
}

void check_language(const std::string& code, const std::string& served, const char* side) {
  if (served.empty() || lower_case(code) == lower_case(served)) return;
  throw InputError("{:.40} is not supported: this model's {} language is {}", code, side, served);
}

OrderedJson alternatives_of(std::span<const std::vector<Translation>> lines, int64_t count) {
  std::vector<std::string> texts;
  for (int64_t rank = 0; rank <= count; ++rank) {
    std::string text = joined(lines, rank).text;
    if (std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
  }
  return std::vector(texts.begin() + 1, texts.end());
}

std::string code_of(const std::string& language, const char* side) {
  return language.empty() ? side : language;
}

std::string english_name(const std::string& code) {
  icu::UnicodeString name;
  std::string text;
  return icu::Locale(code.c_str())
      .getDisplayName(icu::Locale::getEnglish(), name)
      .toUTF8String(text);
}

}  // namespace

Question translate_question(const Json& parameters, const ServedModel& model) {
  for (const char* name : {"q", "source", "target"}) require(parameters, name);
  const bool detects = text_at(parameters, "source") == "auto";
  if (!detects) check_language(text_at(parameters, "source"), model.source_language, "source");
  check_language(text_at(parameters, "target"), model.target_language, "target");
  if (is_set(parameters, "format") && text_at(parameters, "format") != "text")
    throw InputError("{:.40} format is not supported; send text", text_at(parameters, "format"));
  const int64_t alternatives =
      integer_in(parameters, "alternatives", 0, kMostAlternatives).value_or(0);

  Question question;
  if (alternatives > 0) question.options["n-best"] = words_of(alternatives + 1);
  const bool is_list = parameters["q"].is_array();
  std::vector<size_t> counts;                 // of each text's lines
  for (const Json& text : parameters["q"]) {  // A lone value is a list of itself.
    if (!text.is_string() || parameters["q"].is_object())
      throw InputError("Invalid request: q must be a string or a list of strings");
    counts.push_back(add_lines(text.get<std::string>(), question.lines));
  }
  question.answer = [=, language = code_of(model.source_language, "source")](const Found& found) {
    OrderedJson body;
    const auto add = [&](const char* name, const OrderedJson& value) {
      if (is_list) return body[name].push_back(value);
      body[name] = value;
    };
    size_t first = 0;
    for (const size_t count : counts) {
      const auto lines = std::span(found).subspan(std::exchange(first, first + count), count);
      add("translatedText", joined(lines, 0).text);
      if (alternatives > 0) add("alternatives", alternatives_of(lines, alternatives));
      // Nothing is detected: it is the one language that the model reads.
      if (detects) add("detectedLanguage", {{"confidence", 0}, {"language", language}});
    }
    return json_response(body);
  };
  return question;
}

HttpResponse list_languages(const ServedModel& model) {
  const std::string source = code_of(model.source_language, "source");
  const std::string target = code_of(model.target_language, "target");
  OrderedJson list = OrderedJson::array();
  const auto add = [&](const std::string& code, const Words& targets) {
    list.push_back({{"code", code}, {"name", english_name(code)}, {"targets", targets}});
  };
  add(source, {target});
  if (target != source) add(target, {});
  return json_response(list);
}

HttpResponse translate_error(int status, std::string_view cause) {
  return json_response({{"error", cause}}, status);
}

}  // namespace nmt
