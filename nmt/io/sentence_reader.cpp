#include "nmt/io/sentence_reader.h"

#include <nlohmann/json.hpp>

#include "nmt/io/json_records.h"
#include "nmt/io/table.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

LineReader::Options with_documents(LineReader::Options options) {
  options.documents = true;
  return options;
}

// Where a record that explains itself has such sentences, or nothing.
std::string usual_field(const Json& record, Content content) {
  // As `translate --jsonl` writes.
  if (record.contains("index") && record.contains("score") && record.contains("text"))
    return "text";
  const std::optional<Fields> fields = usual_fields(record);
  if (!fields || content == Content::kHypothesis) return "";
  return content == Content::kSource ? fields->source : fields->target;
}

}  // namespace

SentenceReader::SentenceReader(const Path& path, Options options)
    : options_(std::move(options)), lines_(path, with_documents(options_.lines)) {}

// Decided at the first use, since it waits for a line and, with `wait`, for the one after a "[".
SentenceReader::Unit SentenceReader::unit(bool wait) {
  if (unit_) return *unit_;
  using enum Format;
  const Format format = format_of(lines_, wait || !options_.field.empty());
  const std::string_view first = trim(lines_.first_line());
  may_be_array_ = first == "[" && format == kPlain && lines_.named_format() == NamedFormat::kAuto;
  if (is_json(format) && options_.field.empty())
    options_.field = usual_field(first_record(first), options_.content);
  // Without a field, other JSON on single lines is sentences.
  if (is_json(format) && (!options_.field.empty() || first == "[" || first.size() > kMaxLineBytes ||
                          lines_.named_format() == NamedFormat::kJson)) {
    return unit_.emplace(Unit::kRecord);
  }
  if (format == kTestSet) return unit_.emplace(Unit::kSegment);
  if (is_table(format)) {
    read_table();
    return unit_.emplace(Unit::kRow);
  }
  if (format != kPlain && format != kTable && format != kMarkedTurns && format != kOtherJson &&
      format != kNumberedTurns) {
    refuse_format(lines_, options_.role);
  }
  if (lines_.named_format() == NamedFormat::kAuto && !lines_.quiet() && could_be_header(first)) {
    warn("{} seems to start with a table's header, but each whole line is taken for a sentence; {}",
         name(),
         options_.content == Content::kHypothesis
             ? "give the hypotheses alone, one on each line"
             : "choose a column with --source-field, --target-field or --tsv-columns");
  }
  return unit_.emplace(Unit::kLine);
}

bool SentenceReader::is_table(Format format) {
  const bool has_choice = !options_.field.empty() || !options_.columns.empty();
  if (options_.content == Content::kHypothesis) return false;
  if (format == Format::kTable) return options_.is_chosen || has_choice;
  if (format != Format::kPlain && format != Format::kNumberedTurns) return false;
  if (has_choice && options_.is_chosen) return true;
  return lines_.named_format() == NamedFormat::kAuto &&
         is_header_with(lines_.first_line(), options_.field);
}

void SentenceReader::read_table() {
  const bool source = options_.content == Content::kSource;
  ColumnChoice choice{.needs_source = source, .needs_target = !source};
  (source ? choice.names.source : choice.names.target) = options_.field;
  if (!options_.columns.empty()) choice.numbers.emplace(options_.columns, options_.columns);
  const TableText text = table_in_memory(lines_);
  Table(text, choice).read(text, [&](std::string_view first, std::string_view second) {
    pending_.emplace_back(source ? first : second);
  });
}

void SentenceReader::refuse_late_array(std::string_view line) {
  if (is_blank(line) || !std::exchange(bracket_taken_, true)) return;
  may_be_array_ = false;
  if (!opens_json('[' + std::string(line))) return;
  throw InputError(
      "{} is a JSON array, but its \"[\" came alone and was taken for a sentence; give "
      "--format json, or send a sentence on each line, as `jq -r '.[]'` does",
      name());
}

bool SentenceReader::next(std::string& sentence) {
  if (unit(/*wait=*/false) == Unit::kLine) {
    const bool found = lines_.next(sentence);
    if (may_be_array_) refuse_late_array(sentence);
    count_ += found ? 1 : 0;
    return found;
  }
  if (unit_ == Unit::kSegment && test_set_.ids.empty()) {
    test_set_ = read_all();
    pending_.assign(test_set_.lines.begin(), test_set_.lines.end());
  }
  const auto take = [&](const Json& record) {
    if (options_.field.empty()) options_.field = usual_field(record, options_.content);
    pending_.push_back(field_text(record, options_.field));
  };
  while (pending_.empty()) {
    sentence.clear();
    if (unit_ == Unit::kRow || !read_records(lines_, take)) return false;
  }
  sentence = std::move(pending_.front());
  pending_.pop_front();
  ++count_;
  return true;
}

std::vector<Sentences> SentenceReader::read_versions() {
  if (unit(/*wait=*/true) != Unit::kSegment) {
    std::vector<Sentences> all = {{.name = name()}};
    for (std::string sentence; next(sentence);) all[0].lines.push_back(sentence);
    return all;
  }
  std::vector<Sentences> versions = read_test_set(lines_, options_.content);
  if (!lines_.quiet()) {
    inform("note: {} is a test set, so its {} <seg> elements are the sentences", name(),
           versions.front().lines.size());
  }
  return versions;
}

Sentences SentenceReader::read_all() {
  std::vector<Sentences> versions = read_versions();
  if (versions.size() == 1) return std::move(versions.front());
  throw InputError(
      "{} has the texts of {} translators or systems, and only the --references of "
      "evaluate may have several; extract one as plain text, as wmt-format-tools does",
      name(), versions.size());
}

}  // namespace nmt
