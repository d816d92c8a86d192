// The two interfaces that the server speaks: LibreTranslate's and OpenAI's. Each turns a request's
// parameters into lines to decode, and their translations into its answer.
#pragma once

#include <span>

#include "nmt/server/parameters.h"
#include "nmt/server/queue.h"

namespace nmt {

constexpr int kMostAlternatives = 9;

struct ServedModel {
  std::string name;
  int context_turns = 0;                         // 0 unless it is a dialogue model
  std::string source_language, target_language;  // empty: any code is accepted
  int64_t started = 0;                           // seconds since 1970
};

struct Question {
  Translator::Lines lines;
  OptionValues options;
  std::function<HttpResponse(const Found&)> answer;
};

// These throw InputError.
Question translate_question(const Json& parameters, const ServedModel& model);
Question chat_question(const Json& parameters, const ServedModel& model);

HttpResponse list_languages(const ServedModel& model);
HttpResponse list_models(const ServedModel& model);

HttpResponse translate_error(int status, std::string_view cause);
HttpResponse chat_error(int status, std::string_view cause);

// Appends a text's lines, blank ones too, and returns how many they are. Throws Refusal at the
// queue's limits.
size_t add_lines(std::string_view text, Translator::Lines& lines);
// Those lines as one again, each in its translation of that rank, or else its last.
Translation joined(std::span<const std::vector<Translation>> lines, size_t rank);

}  // namespace nmt
