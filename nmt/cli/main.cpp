#include "nmt/cli/commands.h"
#include "nmt/cli/terminal.h"

int main(int argc, char** argv) {
  nmt::set_log_handler([](std::string_view line) { nmt::write_to_log(std::string(line) + '\n'); });
  const std::jthread progress = nmt::start_progress();
  return nmt::run_program({argv + 1, argv + argc});
}
