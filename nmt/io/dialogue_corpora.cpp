#include "nmt/io/dialogue_corpora.h"

#include <algorithm>
#include <charconv>

#include "nmt/io/unicode.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

constexpr std::string_view kMovieSeparator = "+++$+++";
constexpr size_t kMaxMovieTurns = 10'000;

// Removes "12 " from the start, and returns the number, or else 0.
int take_number(std::string_view& line) {
  int number = 0;
  const auto [end, error] = std::from_chars(line.begin(), line.end(), number);
  if (error != std::errc() || end == line.end() || *end != ' ' || number < 1) return 0;
  line = {end + 1, line.end()};
  return number;
}

bool describes_persona(std::string_view text) {
  return text.starts_with("your persona:") || text.starts_with("partner's persona:");
}

// At most five: the last is text, whatever it holds.
std::vector<std::string_view> movie_fields(std::string_view line) {
  std::vector<std::string_view> fields;
  for (size_t end = 0; fields.size() < 4 && (end = line.find(kMovieSeparator)) != line.npos;) {
    fields.push_back(trim(line.substr(0, end)));
    line.remove_prefix(end + kMovieSeparator.size());
  }
  fields.push_back(trim(line));
  return fields;
}

}  // namespace

// A table of counted things, as in "1 apple", has the numbers on both sides.
bool are_numbered_turns(std::string_view first_line, std::string_view second_line) {
  if (take_number(first_line) != 1) return false;
  if (describes_persona(first_line)) return true;
  const size_t tab = first_line.find('\t');
  const int next = take_number(second_line);
  return tab != first_line.npos && first_line.find('1', tab) == first_line.npos &&
         (next == 1 || next == 2);
}

void read_numbered_turns(LineReader& reader, const ConversationVisitor& visit) {
  Conversation turns;
  for (std::string line; reader.next(line);) {
    if (is_blank(line)) continue;
    std::string_view rest = trim(line);
    const int number = take_number(rest);
    if (number == 0) {
      throw InputError("{}:{}: expected a number, a turn, a tab and its reply", reader.name(),
                       reader.line_number());
    }
    if (number == 1 && !turns.empty()) visit(std::exchange(turns, {}));
    if (describes_persona(rest)) continue;
    for (int i = 0; i < 2 && !rest.empty(); ++i) {
      const std::string_view turn = rest.substr(0, rest.find('\t'));
      if (trim(turn) != "__SILENCE__") turns.push_back({std::string(trim(turn))});
      rest.remove_prefix(std::min(turn.size() + 1, rest.size()));
    }
  }
  if (!turns.empty()) visit(std::move(turns));
}

bool is_movie_line(std::string_view line) { return movie_fields(line).size() == 5; }

bool is_movie_conversation(std::string_view line) {
  const std::vector<std::string_view> fields = movie_fields(line);
  return fields.size() == 4 && fields[3].starts_with('[');
}

void read_movie_lines(LineReader& reader, MovieLines& lines) {
  size_t bytes = 0;
  for (std::string line; reader.next(line);) {
    if (is_blank(line)) continue;
    const std::vector<std::string_view> fields = movie_fields(line);
    if (fields.size() != 5) {
      throw InputError("{}:{}: expected five fields with {} between them", reader.name(),
                       reader.line_number(), kMovieSeparator);
    }
    if ((bytes += line.size()) > kMaxDocumentBytes)
      throw InputError("{} is larger than the limit of {} bytes", reader.name(), kMaxDocumentBytes);
    lines[std::string(fields[0])] = fields[4];
  }
}

void read_movie_conversations(LineReader& reader, const MovieLines& lines,
                              const ConversationVisitor& visit) {
  const auto conversation_in = [&](std::string_view line) {
    const std::vector<std::string_view> ids = split_words(movie_fields(line).back(), "[]'\", ");
    if (!is_movie_conversation(line) || ids.size() > kMaxMovieTurns) {
      throw InputError("expected four fields, the last a list of up to {} lines' ids",
                       kMaxMovieTurns);
    }
    Conversation turns;
    for (const std::string_view id : ids) {
      const auto found = lines.find(std::string(id));
      if (found == lines.end())
        throw InputError("no line has the id {:.40}; give the whole of movie_lines.txt", id);
      turns.push_back({found->second});
    }
    return turns;
  };
  for (std::string line; reader.next(line);) {
    if (!is_blank(line)) reader.placing_errors([&] { visit(conversation_in(line)); });
  }
}

}  // namespace nmt
