// `nmt_train serve`: HTTP in, a Translator out.
#pragma once

#include "nmt/config.h"

namespace nmt {

struct ServerConfig : DecodeConfig {
  Option<std::string> host = Default{"127.0.0.1"};
  Option<int> port = Default{5000};
  Option<Path> api_key_file;
  Option<std::string> source_language, target_language;
};

// Calls `on_ready` with the URL, and returns after SIGTERM or SIGINT.
void serve(const ServerConfig& config, const std::function<void(const std::string&)>& on_ready);

}  // namespace nmt
