// Standard error: the log's lines and, on a terminal, one line of progress under them.
#pragma once

#include <string_view>
#include <thread>

namespace nmt {

bool shows_progress();

// Keeps the line of progress fresh while the result lives, if one is shown at all.
std::jthread start_progress();

// Takes the line of progress away, until it is next drawn, and writes these in its place.
void write_to_log(std::string_view lines);

}  // namespace nmt
