// Who may use the server.
#pragma once

#include <optional>
#include <vector>

#include "nmt/server/http.h"
#include "nmt/types.h"

namespace nmt {

class AccessPolicy {
 public:
  // The file has a key on each line. Throws InputError if there is none, and `host` is not
  // loopback.
  AccessPolicy(const std::string& host, const std::optional<Path>& key_file);

  // Throws Refusal if a page of another site may have sent it.
  void check_site(const HttpRequest& request) const;
  // Whether no key is needed, or one is the request's bearer token or `parameter`.
  bool admits(const HttpRequest& request, std::string_view parameter = {}) const;
  bool needs_key() const { return !keys_.empty(); }

 private:
  std::vector<std::string> keys_;
};

}  // namespace nmt
