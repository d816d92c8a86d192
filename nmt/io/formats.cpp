#include "nmt/io/formats.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "nmt/io/conversations.h"
#include "nmt/io/dialogue.h"
#include "nmt/io/dialogue_corpora.h"
#include "nmt/io/json_records.h"
#include "nmt/io/names.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

constexpr size_t kOpeningBytes = 512;

Format markup_format(std::string_view line) {
  const std::string opening = lower_case(line.substr(0, kOpeningBytes));
  const auto opens = [&](std::string_view tag) {
    return opening.starts_with(tag) && opening.find_first_of(" >", tag.size()) == tag.size();
  };
  if (opens("<!doctype html") || opens("<html")) return Format::kWebPage;
  if (opens("<tmx") || opens("<xliff")) return Format::kOtherXml;
  const std::array roots = {"<?xml",   "<!doctype", "<srcset", "<refset",
                            "<tstset", "<mteval",   "<dataset"};
  return std::ranges::any_of(roots, opens) ? Format::kTestSet : Format::kPlain;
}

Format json_format(std::string_view line) {
  const Json record = first_record(line);
  if (!record.is_object()) return Format::kOtherJson;
  if (list_of_turns(record) != nullptr) return Format::kJsonConversations;
  const auto translation = record.find("translation");
  const bool has_languages = translation != record.end() && translation->is_object();
  return has_languages || usual_fields(record) ? Format::kJsonPairs : Format::kOtherJson;
}

std::string describe(Format format, std::string_view line, std::string_view role) {
  switch (format) {
    case Format::kMarkedTurns:
      return fmt::format("holds conversations; give it as --{}-dialogues", role);
    case Format::kUbuntuCsv:
      return "is a CSV file of the Ubuntu corpus, which has wrong replies too; write each context "
             "and its right reply on one line, without quotes or commas between";
    case Format::kParlAi:
      return fmt::format("is in ParlAI's format; give it as --{}-dialogues", role);
    case Format::kNumberedTurns:
      return fmt::format(
          "has numbered turns, as PersonaChat does; give it as --{}-dialogues or, if the numbers "
          "are part of a table's text, give --format tsv",
          role);
    case Format::kMovieConversations:
    case Format::kMovieLines:
      return fmt::format(
          "is a part of the Cornell Movie-Dialogs corpus; give both movie_conversations.txt and "
          "movie_lines.txt as --{}-dialogues",
          role);
    case Format::kJsonConversations:
      return fmt::format("holds conversations in JSON; give it as --{}-dialogues", role);
    case Format::kJsonPairs:
    case Format::kOtherJson:
      return fmt::format(
          "is JSON or JSON Lines{0}. Choose the direction with --source-field and --target-field. "
          "In training, give sentence pairs as --{1}-jsonl, and conversations as --{1}-dialogues",
          describe_fields(first_record(line)), role);
    case Format::kTestSet:
      return fmt::format("is SGML or XML; give a test set as --{0}-source and --{0}-target", role);
    case Format::kOtherXml:
      return "is TMX or XLIFF; convert it to two files of sentences, or to TSV";
    case Format::kWebPage:
      return "is a web page; download the file itself, from the page's raw or download link";
    case Format::kPlain:
    case Format::kTable:
      break;
  }
  return fmt::format("is plain text; give it as --{0}-tsv, or as --{0}-source or --{0}-target",
                     role);
}

}  // namespace

bool opens_json(std::string_view text) {
  if (!text.starts_with('[') && !text.starts_with('{')) return false;
  const std::string_view inside = trim(text.substr(1));
  if (text[0] == '[' && inside.starts_with("{\""))
    return true;  // If it is broken, the parser says how.
  const bool has_record = inside.find_first_of("\"[]{}") == 0 || inside.starts_with("null") ||
                          inside.starts_with("NaN");
  return has_record && (starts_json_document(text) || !line_value(text).is_discarded());
}

Format format_of(LineReader& reader, bool wait) {
  const std::string_view line = trim(reader.first_line());
  switch (reader.named_format()) {
    case NamedFormat::kText:
      return Format::kPlain;
    case NamedFormat::kTsv:
    case NamedFormat::kCsv:
      return Format::kTable;
    case NamedFormat::kJson:
      return json_format(line);
    case NamedFormat::kXml:
      return Format::kTestSet;
    case NamedFormat::kParlAi:
      return Format::kParlAi;
    case NamedFormat::kAuto:
      break;
  }
  Format format = Format::kPlain;
  if (line.starts_with('<') && (line.ends_with('>') || line.size() > kMaxLineBytes))
    format = markup_format(line);
  const bool lone_bracket = line == "[" || line == "{" || line == "[{";
  if (opens_json(std::string(line) += lone_bracket ? trim(reader.second_line(wait)) : ""))
    format = json_format(line);
  if (line.size() > kMaxLineBytes && format != Format::kTestSet) {
    if (line.starts_with('[')) return Format::kOtherJson;
    throw InputError(
        "{}:1: the line is longer than the limit of {} bytes; several JSON records need an "
        "array, or a line each",
        reader.name(), kMaxLineBytes);
  }
  if (format != Format::kPlain) return format;
  if (is_parlai(line)) return Format::kParlAi;
  if (is_movie_conversation(line)) return Format::kMovieConversations;
  if (is_movie_line(line)) return Format::kMovieLines;
  if (line.starts_with("1 ") && are_numbered_turns(line, reader.second_line(wait)))
    return Format::kNumberedTurns;
  if (line.starts_with("Context,Utterance,") || line.starts_with("Context,Ground Truth") ||
      line.find("__eot__ ,") != line.npos || line.find("__eot__ \",") != line.npos) {
    return Format::kUbuntuCsv;
  }
  return has_turn_marks(line) ? Format::kMarkedTurns : Format::kPlain;
}

void refuse_format(LineReader& reader, std::string_view role) {
  if (reader.named_format() != NamedFormat::kAuto) {
    throw InputError(
        "the option that names {} cannot take --format {}, which was given now or earlier in the "
        "run; give --format auto",
        reader.name(), name_of(reader.named_format()));
  }
  throw InputError("{} {}", reader.name(), describe(format_of(reader), reader.first_line(), role));
}

}  // namespace nmt
