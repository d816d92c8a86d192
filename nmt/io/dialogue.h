// Conversations, and the contexts that are the sources of replies.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nmt {

constexpr int kDefaultContextTurns = 2;
constexpr int kMaxContextTurns = 100;

// A context is text with this between its turns. No line can hold it, and it is encoded as </s>.
constexpr char kTurnBreak = '\n';

using Turns = std::vector<std::string>;

bool has_turn_marks(std::string_view line);
// The text between the __eot__ marks or, in a line without any, between the __eou__ marks. The last
// turn may lack its mark.
Turns split_at_marks(std::string_view line);
Turns split_turns(std::string_view line);  // The same without blank turns.

// The last `count` of `turns`.
std::string context_of(std::span<const std::string> turns, size_t count);

// A context as one line, with __eou__ between its turns.
std::string spell_context(std::string_view context);

// The whole of `source` if it has only one turn.
inline std::string_view last_turn(std::string_view source) {
  return source.substr(source.rfind(kTurnBreak) + 1);
}

}  // namespace nmt
