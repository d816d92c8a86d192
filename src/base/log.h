// Progress and warnings, a line at a time.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <string_view>
#include <utility>

namespace nmt {

// Receives the lines of calls that have no logger, from any thread. Without one, they are dropped.
void set_log_handler(std::function<void(std::string_view)> handler);

// Control characters other than line ends and tabs are escaped, so that users' text cannot
// steer the terminal.
void log_line(std::string_view line, bool is_warning = false);
// For a process that is about to end: to the handler, or else to standard error.
void log_fatal(std::string_view line);

template <class... Args>
void inform(fmt::format_string<Args...> format, Args&&... args) {
  log_line(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  log_line("warning: " + fmt::format(format, std::forward<Args>(args)...), /*is_warning=*/true);
}

}  // namespace nmt
