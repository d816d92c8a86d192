#include "nmt/io/line_reader.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>

#include "nmt/io/byte_source.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kMaxBadLines = 100;
constexpr size_t kPartBytes = 2 * kMaxLineBytes;  // The least, so a part is no ordinary line.
constexpr size_t kMaxLinesAhead = 100;
constexpr int kMaxUtf16Lines = 2;  // In a row. Scraped text has stray NUL bytes.

[[noreturn]] void refuse_cr_line_ends(const std::string& name) {
  throw InputError("{} ends its lines with CR alone; convert it with `tr '\\r' '\\n'`", name);
}

// Converts some of `input`, and removes it. A null view flushes. Returns 0 or iconv's errno.
int convert_some(iconv_t converter, std::string_view& input, std::string& output) {
  std::array<char, 1 << 16> block;
  char* from = const_cast<char*>(input.data());
  char* to = block.data();
  size_t left = input.size();
  size_t room = block.size();
  const int error = iconv(converter, &from, &left, &to, &room) == SIZE_MAX ? errno : 0;
  output.append(block.data(), to);
  input = {from, left};
  return error;
}

// A code unit is as long as the encoding's NUL.
size_t code_unit_bytes(const std::string& encoding) {
  const std::shared_ptr<void> converter(iconv_open("UTF-8", encoding.c_str()), iconv_close);
  std::string nuls;
  std::string_view zeros = "\0\0\0\0"sv;
  convert_some(converter.get(), zeros, nuls);
  return nuls.empty() ? 1 : 4 / nuls.size();
}

}  // namespace

LineReader::LineReader(const Path& path, Options options) : options_(std::move(options)) {
  if (options_.name.empty()) options_.name = display_name(path);
  if (!options_.encoding.empty()) {
    iconv_t converter = iconv_open("UTF-8", options_.encoding.c_str());
    if (converter == reinterpret_cast<iconv_t>(-1)) {
      throw InputError("--encoding {} is unknown; `iconv -l` lists the names", options_.encoding);
    }
    iconv_ = {converter, iconv_close};
    code_unit_ = code_unit_bytes(options_.encoding);
  }
  source_ = std::make_unique<ByteSource>(path, options_.name);
}

LineReader::~LineReader() = default;

bool LineReader::in_document() const {
  if (!options_.documents || lines_ > 0) return false;
  // A byte-order mark may come first.
  return mid_line_ ||
         std::string_view(buffer_).substr(0, 4).find_first_of("[{<") != std::string_view::npos;
}

// Whether the buffer holds all that next() needs. A line that is too long needs no end.
bool LineReader::find_line_end() {
  end_ = std::min(buffer_.find('\n', end_), buffer_.size());
  return end_ < buffer_.size() || exhausted_ ||
         end_ - start_ > (in_document() ? kPartBytes : kMaxLineBytes);
}

void LineReader::read_more() {
  buffer_.erase(0, start_);
  end_ -= start_;
  start_ = 0;
  exhausted_ = !source_->read_some(iconv_ ? unconverted_ : buffer_);
  if (iconv_) convert();
}

// An undecodable code unit becomes a byte that is not UTF-8, for repair() to count.
void LineReader::convert() {
  std::string_view rest = unconverted_;
  while (!rest.empty()) {
    const int error = convert_some(iconv_.get(), rest, buffer_);
    if (error == EINVAL && !exhausted_) break;  // The character continues in the next read.
    if (error == 0 || error == E2BIG) continue;
    buffer_ += '\xff';
    rest.remove_prefix(std::min(rest.size(), code_unit_));
  }
  unconverted_.erase(0, unconverted_.size() - rest.size());
  if (exhausted_) convert_some(iconv_.get(), rest = {}, buffer_);
}

bool LineReader::ready() { return !ahead_.empty() || has_line(); }

bool LineReader::has_line() {
  while (!find_line_end()) {
    if (!source_->ready()) return false;
    read_more();
  }
  return true;
}

std::string_view LineReader::look_ahead(int skipped, bool wait) {
  for (size_t i = 0; i < kMaxLinesAhead; ++i) {
    if (i == ahead_.size()) {
      std::string line;
      if (mid_line_ || !(i == 0 || wait || has_line()) || !read_line(line)) break;
      ahead_.push_back(std::move(line));
    }
    if (!is_blank(ahead_[i]) && skipped-- == 0) return ahead_[i];
  }
  return {};
}

bool LineReader::next(std::string& line) {
  const bool found = take(line);
  failed_ |= mid_line_;
  if (mid_line_) refuse_long_line();
  return found;
}

bool LineReader::next_part(std::string& text) {
  if (!take(text)) return false;
  if (!mid_line_) text += '\n';
  return true;
}

bool LineReader::take(std::string& line) try {
  if (ahead_.empty()) return read_line(line);
  line = std::move(ahead_.front());
  ahead_.pop_front();
  return true;
} catch (const InputError&) {
  failed_ = true;
  throw;
}

bool LineReader::read_line(std::string& line) {
  while (!find_line_end()) read_more();
  const bool ends_in_lf = end_ < buffer_.size();
  const bool may_be_long = in_document();
  const bool goes_on = may_be_long && !ends_in_lf && !exhausted_;
  if (goes_on) {  // The last character may be incomplete, so it starts the next part.
    const size_t earliest = end_ - 4;
    while (--end_ > earliest && (buffer_[end_] & 0xc0) == 0x80) continue;
  }
  line.assign(buffer_, start_, end_ - start_);
  start_ = end_ = end_ + (ends_in_lf ? 1 : 0);

  const int64_t nuls = line.find('\0') == std::string::npos ? 0 : std::ranges::count(line, '\0');
  if (!mid_line_) check_utf16_and_crs(line, nuls, ends_in_lf);
  if (line.size() > kMaxLineBytes && !may_be_long) refuse_long_line();
  if (nuls > 0 || !is_ascii(line)) repair(line, nuls);
  const bool went_on = std::exchange(mid_line_, goes_on);
  if (goes_on) return true;
  while (line.ends_with('\r')) line.pop_back();
  if (!ends_in_lf && line.empty() && !went_on) {
    finish();
    return false;
  }
  ++lines_;
  return true;
}

// UTF-16 is refused at once: in a short or appended text, it makes too few bad lines.
void LineReader::check_utf16_and_crs(const std::string& line, int64_t nuls, bool ends_in_lf) {
  const bool utf16_space = nuls > 0 && line.find("\0 \0"sv) != std::string::npos;
  utf16_lines_in_a_row_ = utf16_space ? utf16_lines_in_a_row_ + 1 : 0;
  if (utf16_lines_in_a_row_ > kMaxUtf16Lines) refuse_encoding(lines_ + 1 - kMaxUtf16Lines);
  if (lines_ > 0) return;
  const bool utf16_mark = line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff");
  if (utf16_mark || nuls * 3 > std::ssize(line)) refuse_encoding(1);
  const size_t parts = split_words(line, "\r").size();
  if (!ends_in_lf && parts > 1) refuse_cr_line_ends(name());
  first_line_has_crs_ = parts > 2;
}

// NUL stays in the line; normalize() makes it a space.
void LineReader::repair(std::string& line, int64_t nuls) {
  int64_t broken = 0;
  std::string repaired;
  const char* copied = line.data();  // The end of what `repaired` covers.
  for (std::string_view rest = line; !rest.empty();) {
    while (rest.size() > 1 && static_cast<unsigned char>(rest[0]) < 0x80) rest.remove_prefix(1);
    const char* start = rest.data();
    const char32_t character = take_character(rest);
    if (character != kBrokenByte && character != kByteOrderMark) continue;
    repaired.append(std::exchange(copied, rest.data()), start);
    if (character == kBrokenByte) repaired += "\ufffd";
    broken += character == kBrokenByte ? 1 : 0;
  }
  if (copied != line.data()) line = repaired.append(line, copied - line.data());
  non_ascii_lines_ += broken == 0 && !is_ascii(line) ? 1 : 0;
  if (broken + nuls == 0) return;
  if (bad_lines_++ == 0) first_bad_line_ = lines_ + 1;
  bad_bytes_ += broken + nuls;
  undecodable_lines_ += broken > 0 ? 1 : 0;
  if (bad_lines_ > kMaxBadLines) check_bad_lines();
}

// A wrong encoding breaks most non-ASCII lines or, if only a part has it, a tenth of all lines.
void LineReader::check_bad_lines() const {
  const int64_t few = std::clamp<int64_t>(lines_ / 10, 1, kMaxBadLines);
  if (undecodable_lines_ > std::max(few, non_ascii_lines_) ||
      bad_lines_ > std::max(kMaxBadLines, lines_ / 10)) {
    refuse_encoding(first_bad_line_);
  }
}

void LineReader::refuse_encoding(int64_t line) const {
  throw InputError(
      "{}:{}: too many bytes from here on are NUL or not {}. Save the whole file as UTF-8 or, for "
      "a corpus or input, name its encoding, as in --encoding windows-1252 or --encoding utf-16",
      name(), line, iconv_ ? options_.encoding : "UTF-8");
}

void LineReader::refuse_long_line() const {
  throw InputError("{}:{}: the line is longer than the limit of {} bytes", name(), lines_ + 1,
                   kMaxLineBytes);
}

void LineReader::warn_once(std::string_view message) {
  if (!options_.quiet && !std::exchange(warned_, true))
    warn("{}:{}: {}", name(), line_number(), message);
}

void LineReader::finish() {
  if (std::exchange(finished_, true)) return;
  // An editor may have added one LF at the very end.
  if (lines_ == 1 && first_line_has_crs_) refuse_cr_line_ends(name());
  check_bad_lines();
  if (options_.quiet || bad_lines_ == 0) return;
  warn("{}:{}: bytes that are NUL or not {} (see --encoding); replaced in the whole file: {}",
       name(), first_bad_line_, iconv_ ? options_.encoding : "UTF-8", bad_bytes_);
}

std::string display_name(const Path& path) {
  return path == "-" ? "standard input" : path.string();
}

std::string read_text(LineReader& reader, size_t max_bytes) {
  std::deque<char> text;  // A string would need twice the room as it grows.
  for (std::string part; reader.next_part(part);) {
    if (text.size() + part.size() > max_bytes) {
      throw InputError("{} is larger than the limit of {} bytes", reader.name(), max_bytes);
    }
    text.insert(text.end(), part.begin(), part.end());
  }
  return {text.begin(), text.end()};
}

}  // namespace nmt
