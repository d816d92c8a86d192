// The formats of two well-known corpora: PersonaChat's numbered turns, and Cornell's movie
// dialogues.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "nmt/io/conversations.h"

namespace nmt {

bool are_numbered_turns(std::string_view first_line, std::string_view second_line);
// Lines that describe a persona, and the candidates after a reply, are left out.
void read_numbered_turns(LineReader& reader, const ConversationVisitor& visit);

using MovieLines = std::unordered_map<std::string, std::string>;  // by id

bool is_movie_line(std::string_view line);
bool is_movie_conversation(std::string_view line);
void read_movie_lines(LineReader& reader, MovieLines& lines);
void read_movie_conversations(LineReader& reader, const MovieLines& lines,
                              const ConversationVisitor& visit);

}  // namespace nmt
