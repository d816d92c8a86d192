#include "nmt/io/dialogue.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "nmt/io/unicode.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

constexpr std::string_view kEndOfTurn = "__eou__";
// In the Ubuntu corpus this ends a turn, and the other mark only an utterance.
constexpr std::string_view kEndOfUtterances = "__eot__";

Turns split_at(std::string_view line, std::string_view mark) {
  Turns turns;
  for (size_t end = 0; (end = line.find(mark)) != std::string_view::npos;) {
    turns.emplace_back(trim(line.substr(0, end)));
    line.remove_prefix(end + mark.size());
  }
  if (!is_blank(line)) turns.emplace_back(trim(line));
  return turns;
}

}  // namespace

bool has_turn_marks(std::string_view line) {
  return line.find(kEndOfTurn) != line.npos || line.find(kEndOfUtterances) != line.npos;
}

Turns split_at_marks(std::string_view line) {
  if (line.find(kEndOfUtterances) == std::string_view::npos) return split_at(line, kEndOfTurn);
  Turns turns = split_at(line, kEndOfUtterances);
  for (std::string& turn : turns)
    turn = normalize(boost::replace_all_copy(turn, kEndOfTurn, " "), Normalization::kNone);
  return turns;
}

Turns split_turns(std::string_view line) {
  Turns turns = split_at_marks(line);
  std::erase_if(turns, is_blank);
  return turns;
}

std::string context_of(std::span<const std::string> turns, size_t count) {
  std::string context;
  for (const std::string& turn : turns.last(std::min(count, turns.size()))) {
    if (!context.empty()) context += kTurnBreak;
    context += turn;
  }
  return context;
}

std::string spell_context(std::string_view context) {
  std::string line;
  for (const char letter : context) {
    line += letter == kTurnBreak ? fmt::format(" {} ", kEndOfTurn) : std::string(1, letter);
  }
  return line;
}

}  // namespace nmt
