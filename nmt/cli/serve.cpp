#include "nmt/cli/commands.h"
#include "nmt/server/server.h"

namespace nmt {

std::unique_ptr<Command> serve_command() {
  struct Serve final : Command {
    ServerConfig config;

    Serve() {
      constexpr ValueType kCode{ValueType::Kind::kText, "CODE"};
      options = OptionTable(static_cast<DecodeConfig&>(config));
      options.erase("n-best attention-output");
      options.add(
          Section::kInputOutput,
          {{"host",
            config.host,
            {ValueType::Kind::kText, "ADDRESS"},
            "To listen on; any but a loopback address needs --api-key-file"},
           {"port", config.port, integer(0, UINT16_MAX), "0 picks a free one"},
           {"api-key-file", config.api_key_file, kFile,
            "Requests need one of its lines as their key"},
           {"source-language", config.source_language, kCode,
            "As in en; without it, requests may name any"},
           {"target-language", config.target_language, kCode, "The same for the translations"}});
    }

    int run() override {
      serve(config, [](const std::string& url) { print(url + '\n'); });
      return 0;
    }
  };
  return std::make_unique<Serve>();
}

}  // namespace nmt
