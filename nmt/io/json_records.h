// Records in JSON Lines or in one JSON array, and the text in their fields.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "nmt/io/line_reader.h"
#include "src/base/json.h"

namespace nmt {

using RecordVisitor = std::function<void(const Json&)>;

constexpr int kMaxRecordDepth = 64;
// The streaming parser's time is quadratic in a record's objects.
constexpr int kMaxRecordValues = 20'000;
constexpr size_t kMaxRecordBytes = size_t{16} << 20;

// A line's value, which is_discarded() if the line is not JSON.
Json line_value(std::string_view line);
// That of a line which holds one, or an array of them. It is no object if the line is not JSON.
Json first_record(std::string_view line);
// Whether a file with this first line is one JSON value, to be read as a stream.
bool starts_json_document(std::string_view line);

// These throw InputError without the place; see LineReader::placing_errors().
// Visits each element of an array, and holds only one at a time. Any other value is one record.
void read_json_document(LineReader& reader, const RecordVisitor& visit);
// Visits the value of the reader's last line or, if that is an array of records, each of those.
void read_json_line(LineReader& reader, std::string_view line, bool (*is_record)(const Json&),
                    const RecordVisitor& visit);
// The string at a dotted path, on one line, or those at several with "+" between them. Null is
// blank. With no path, the record is the string.
std::string field_text(const Json& record, std::string_view path);

// Reads either form, and names the line in errors. Returns after each line of JSON Lines, with
// false at the end.
bool read_records(LineReader& reader, const RecordVisitor& visit);

struct Fields {
  std::string source, target;  // dotted paths, or names of columns
};

constexpr std::array<std::pair<const char*, const char*>, 3> kUsualFields = {
    {{"source", "target"}, {"src", "tgt"}, {"src", "trg"}}};

// Those whose names give the direction, such as "src" and "tgt".
std::optional<Fields> usual_fields(const Json& record);
// As ", with the text fields a and b.c", or nothing.
std::string describe_fields(const Json& record);

}  // namespace nmt
