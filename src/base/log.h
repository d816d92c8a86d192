// Progress and warnings, a line at a time.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <string_view>
#include <utility>

namespace nmt {

// Receives every line, from any thread. Without one, lines are dropped.
void set_log_handler(std::function<void(std::string_view)> handler);

// Control characters other than line ends and tabs are escaped, so that users' text cannot
// steer the terminal.
// A fatal line goes to standard error if there is no handler.
void log_line(std::string_view line, bool fatal = false);

template <class... Args>
void inform(fmt::format_string<Args...> format, Args&&... args) {
  log_line(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  log_line("warning: " + fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace nmt
