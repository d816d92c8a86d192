#include "src/base/log.h"

#include <mutex>
#include <string>

#include "src/base/context.h"

namespace nmt {
namespace {

std::mutex handler_mutex;
std::function<void(std::string_view)> current_handler;

std::string escaped(std::string_view line) {
  std::string text;
  for (size_t i = 0; i < line.size(); ++i) {
    const auto byte = static_cast<unsigned char>(line[i]);
    const auto next = static_cast<unsigned char>(i + 1 < line.size() ? line[i + 1] : 0);
    if ((byte < 0x20 && byte != '\n' && byte != '\t') || byte == 0x7f) {
      text += fmt::format("\\x{:02x}", byte);
    } else if (byte == 0xc2 && next >= 0x80 && next <= 0x9f) {  // C1 controls in UTF-8
      text += fmt::format("\\u{:04x}", next);
      ++i;
    } else {
      text += line[i];
    }
  }
  return text;
}

bool pass_to_handler(std::string_view text) {
  const std::lock_guard lock(handler_mutex);
  if (current_handler) current_handler(text);
  return current_handler != nullptr;
}

}  // namespace

void set_log_handler(std::function<void(std::string_view)> handler) {
  const std::lock_guard lock(handler_mutex);
  current_handler = std::move(handler);
}

void log_line(std::string_view line, bool is_warning) {
  const std::string text = escaped(line);
  if (!Context::current().log(static_cast<LogLevel>(is_warning), text)) pass_to_handler(text);
}

void log_fatal(std::string_view line) {
  if (!pass_to_handler(escaped(line))) fmt::print(stderr, "{}\n", escaped(line));
}

}  // namespace nmt
