#include "nmt/io/json_records.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <istream>
#include <nlohmann/json.hpp>

#include "nmt/io/strict_json.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

constexpr size_t kFieldsShown = 12;
constexpr int kFieldDepthShown = 4;
constexpr const char* kInstructionFields = "instruction+input";

constexpr const char* kHalfPair =
    "half of a surrogate pair is read as U+FFFD, here and wherever else a string has one";

// A document's text, for the parser.
class DocumentBuffer : public std::streambuf {
 public:
  explicit DocumentBuffer(LineReader& reader) : reader_(reader) {}

  void end_record() { record_bytes_ = 0; }

 private:
  int_type underflow() override {
    if (record_bytes_ > kMaxRecordBytes) {
      throw InputError(
          "a record is longer than the limit of {} bytes; the file must be an array of records, "
          "or have one on each line",
          kMaxRecordBytes);
    }
    do {
      if (!reader_.next_part(part_)) return traits_type::eof();
      part_ = strict_.convert(part_);
    } while (part_.empty());
    if (strict_.found_half_pair()) reader_.warn_once(kHalfPair);
    record_bytes_ += part_.size();
    setg(part_.data(), part_.data(), part_.data() + part_.size());
    return traits_type::to_int_type(part_.front());
  }

  LineReader& reader_;
  StrictJson strict_;
  std::string part_;
  size_t record_bytes_ = 0;  // Of the parts since the last record's.
};

std::string with_line_end(std::string_view line) { return std::string(line) + '\n'; }

// Without the library's number and position.
std::string_view reason_of(const Json::exception& error) {
  const std::string_view text = error.what();
  const size_t colon = text.find(": ");
  return text.substr((colon == std::string_view::npos ? text.find("] ") : colon) + 2);
}

const Json* child(const Json& parent, std::string_view key) {
  if (const auto found = parent.find(key); found != parent.end()) return &*found;
  size_t index = 0;
  const auto [end, error] = std::from_chars(key.begin(), key.end(), index);
  const bool is_index = error == std::errc() && end == key.end();
  return is_index && parent.is_array() && index < parent.size() ? &parent[index] : nullptr;
}

// A key may itself have dots.
const Json* find_field(const Json* parent, std::string_view path) {
  while (parent != nullptr) {
    const size_t dot = path.find('.');
    const Json* whole = child(*parent, path);
    if (whole != nullptr || dot == std::string_view::npos) return whole;
    parent = child(*parent, path.substr(0, dot));
    path.remove_prefix(dot + 1);
  }
  return nullptr;
}

void list_fields(const Json& value, const std::string& path, int depth,
                 std::vector<std::string>& paths) {
  if (value.is_string()) paths.push_back(path);
  if (!value.is_structured() || depth == kFieldDepthShown) return;
  for (const auto& item : value.items()) {
    if (paths.size() == kFieldsShown) return;
    list_fields(item.value(), fmt::format("{}{}{:.40}", path, depth == 0 ? "" : ".", item.key()),
                depth + 1, paths);
  }
}

}  // namespace

Json line_value(std::string_view line) {
  return Json::parse(StrictJson().convert(with_line_end(line.substr(0, kMaxLineBytes))), nullptr,
                     /*allow_exceptions=*/false);
}

Json first_record(std::string_view line) {
  Json json = line_value(line);
  return json.is_array() && !json.empty() && json[0].is_object() ? std::move(json[0])
                                                                 : std::move(json);
}

bool starts_json_document(std::string_view line) {
  line = trim(line);
  if (line.size() > kMaxLineBytes) return line.starts_with('[');
  if (!line.starts_with('[') && !line.starts_with('{')) return false;
  const std::string json = StrictJson().convert(with_line_end(line));
  try {
    std::ignore = Json::parse(json);
  } catch (const Json::parse_error& error) {
    return error.byte > json.size();  // It is right as far as it goes.
  } catch (const Json::exception&) {
    return false;
  }
  return false;
}

void read_json_document(LineReader& reader, const RecordVisitor& visit) {
  using enum Json::parse_event_t;
  DocumentBuffer buffer(reader);
  int record_depth = 0;
  int values = 0;
  const auto take = [&](int depth, Json::parse_event_t event, Json& parsed) {
    if (depth == 0 && event == array_start) record_depth = 1;
    if (depth > kMaxRecordDepth) throw InputError("JSON is nested over {} deep", kMaxRecordDepth);
    if (++values > kMaxRecordValues) {
      throw InputError(
          "a record has over {} values; the file must be an array of records, or have "
          "one on each line",
          kMaxRecordValues);
    }
    if (depth != record_depth || event == object_start || event == array_start) return true;
    visit(parsed);
    values = 0;
    buffer.end_record();
    return false;
  };
  std::istream stream(&buffer);
  try {
    std::ignore = Json::parse(stream, take);
  } catch (const Json::exception& error) {
    throw InputError(
        "the file must be one JSON array, or have one whole JSON value on each line "
        "(as `jq -c` writes them), but: {:.200}",
        reason_of(error));
  }
}

void read_json_line(LineReader& reader, std::string_view line, bool (*is_record)(const Json&),
                    const RecordVisitor& visit) {
  StrictJson strict;
  Json json;
  try {
    // Nothing recurses, so the line's length is the only limit needed.
    json = Json::parse(strict.convert(with_line_end(line)));
  } catch (const Json::exception& error) {
    throw InputError("each line must be one whole JSON value, but: {:.200}", reason_of(error));
  }
  if (strict.found_half_pair()) reader.warn_once(kHalfPair);
  if (!json.is_array() || json.empty() || !is_record(json[0])) return visit(json);
  for (const Json& record : json) visit(record);
}

std::string field_text(const Json& record, std::string_view path) {
  const Json* field = path.empty() ? &record : find_field(&record, path);
  // Alpaca's records may leave an empty input out.
  if (path == kInstructionFields && !record.contains("input"))
    return field_text(record, "instruction");
  if (field == nullptr && split_words(path, "+").size() > 1) {
    std::string text;
    for (const std::string_view part : split_words(path, "+"))
      text = one_line(text + ' ' + field_text(record, part));
    return text;
  }
  if (field == nullptr || !(field->is_string() || field->is_null())) {
    throw InputError(
        "there is no text under {} in this record{}; see --source-field and --target-field",
        path.empty() ? "a known name" : path, describe_fields(record));
  }
  return field->is_null() ? "" : one_line(field->get<std::string>());
}

bool read_records(LineReader& reader, const RecordVisitor& visit) {
  if (reader.line_number() == 0 && starts_json_document(reader.first_line())) {
    reader.placing_errors([&] { read_json_document(reader, visit); });
    return true;
  }
  std::string line;
  if (!reader.next(line)) return false;
  if (is_blank(line)) return true;
  const auto is_record = [](const Json& json) { return json.is_structured(); };
  reader.placing_errors([&] { read_json_line(reader, line, is_record, visit); });
  return true;
}

std::optional<Fields> usual_fields(const Json& record) {
  const auto has_text = [&](const char* key) {
    return record.contains(key) && (record[key].is_string() || record[key].is_null());
  };
  for (const auto& [source, target] : kUsualFields) {
    if (has_text(source) && has_text(target)) return Fields{source, target};
  }
  if (has_text("instruction") && has_text("output")) return Fields{kInstructionFields, "output"};
  return std::nullopt;
}

std::string describe_fields(const Json& record) {
  std::vector<std::string> paths;
  if (record.is_structured()) list_fields(record, "", 0, paths);
  return paths.empty() ? "" : fmt::format(", with the text fields {}", fmt::join(paths, ", "));
}

}  // namespace nmt
