#include "nmt/cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "src/base/progress.h"

namespace nmt {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

std::mutex log_mutex;
bool progress_is_drawn = false;

// The last column stays free, since some terminals wrap as soon as it is written.
size_t usable_width() {
  winsize window{};
  return (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col
                                                                              : 80) -
         1;
}

void replace_progress(std::string_view text, bool is_progress) {
  std::string bytes(std::exchange(progress_is_drawn, is_progress && !text.empty()) ? kClearLine
                                                                                   : "");
  bytes += text;
  std::fputs(bytes.c_str(), stderr);
}

void refresh(const std::stop_token& stop) {
  std::condition_variable_any sleep;
  std::unique_lock lock(log_mutex);
  while (!sleep.wait_for(lock, stop, std::chrono::milliseconds(200),
                         [&] { return stop.stop_requested(); })) {
    // A job in the background leaves the prompt alone.
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (foreground < 0 || foreground == getpgrp())
      replace_progress(ProgressBar::line(usable_width()), /*is_progress=*/true);
  }
  replace_progress("", /*is_progress=*/false);
}

}  // namespace

bool shows_progress() {
  const char* type = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && type != nullptr && std::string_view(type) != "dumb";
}

std::jthread start_progress() { return shows_progress() ? std::jthread(refresh) : std::jthread(); }

void write_to_log(std::string_view lines) {
  const std::lock_guard lock(log_mutex);
  replace_progress(lines, /*is_progress=*/false);
}

}  // namespace nmt
