#include "nmt/server/access.h"

#include <algorithm>

#include "nmt/io/line_reader.h"
#include "nmt/io/unicode.h"
#include "nmt/server/parameters.h"

namespace nmt {
namespace {

// Its time tells nothing of where they differ.
bool is_key(std::string_view given, std::string_view key) {
  size_t difference = given.size() ^ key.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<uint8_t>(given[i] ^ key[i % key.size()]);
  return difference == 0;
}

// Of a Host header, without the port and an IPv6 address's brackets.
std::string host_name(const std::string& header) {
  if (header.starts_with('[')) return header.substr(1, header.find(']') - 1);
  return lower_case(header.substr(0, header.find(':')));
}

}  // namespace

AccessPolicy::AccessPolicy(const std::string& host, const std::optional<Path>& key_file) {
  if (!key_file) {
    if (is_loopback(checked_address(host))) return;
    throw InputError(
        "--host {} is not a loopback address, so others could use the server; put a long random "
        "key in a file, and give --api-key-file",
        host);
  }
  LineReader reader(*key_file);
  for (std::string line; reader.next(line);) {
    if (is_blank(line)) continue;
    const std::string& key = keys_.emplace_back(trim(line));
    if (std::ranges::all_of(key, [](char letter) { return letter > ' ' && letter <= '~'; }))
      continue;
    throw InputError("{}:{}: a key can have only ASCII letters, digits and signs, and no spaces",
                     reader.name(), reader.line_number());
  }
  if (keys_.empty()) throw InputError("{} is empty; put an API key on each line", reader.name());
}

void AccessPolicy::check_site(const HttpRequest& request) const {
  // Another site can have its own name point here, and would then be the request's own origin.
  if (!needs_key() && !request.host.empty() && !is_loopback(host_name(request.host))) {
    throw Refusal(403,
                  "without --api-key-file, the server answers only to localhost and loopback "
                  "addresses");
  }
  if (!request.origin.empty() && request.origin != "http://" + request.host &&
      request.origin != "https://" + request.host) {
    throw Refusal(403, "pages of other sites cannot use this server");
  }
}

bool AccessPolicy::admits(const HttpRequest& request, std::string_view parameter) const {
  const std::vector<std::string_view> words = split_words(request.authorization);
  const std::string_view token =
      words.size() == 2 && lower_case(words[0]) == "bearer" ? words[1] : "";
  return !needs_key() || std::ranges::any_of(keys_, [&](const std::string& key) {
    return is_key(token, key) || is_key(parameter, key);
  });
}

}  // namespace nmt
