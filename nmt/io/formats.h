// The one list of the formats that text comes in. A file's first line decides, never its name.
#pragma once

#include <cstdint>
#include <string_view>

#include "nmt/io/line_reader.h"

namespace nmt {

enum class Format : uint8_t {
  kPlain,  // Sentences, or columns of them.
  kTable,  // Only by --format.
  kMarkedTurns,
  kUbuntuCsv,
  kParlAi,
  kNumberedTurns,       // PersonaChat's
  kMovieConversations,  // Cornell's lists of lines
  kMovieLines,
  kJsonPairs,
  kJsonConversations,
  kOtherJson,  // May also be the sentences of a model that reads or writes JSON.
  kTestSet,    // SGML or XML, as WMT, NIST and IWSLT publish them.
  kOtherXml,
  kWebPage,
};

inline bool is_json(Format format) {
  return format >= Format::kJsonPairs && format <= Format::kOtherJson;
}

// Whether the text is JSON as far as it goes, or surely means to be.
bool opens_json(std::string_view text);

// Takes no line from the reader, and heeds its --format. After a first line of only a bracket the
// second decides; unless it is to `wait`, one that has not come makes the file plain.
Format format_of(LineReader& reader, bool wait = true);

// Says what the file is, and how to give it. `role` is "train" or "valid", as in options' names.
[[noreturn]] void refuse_format(LineReader& reader, std::string_view role);

}  // namespace nmt
