#include "tests/stand_in/peers.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>

#include "tests/stand_in/machine.h"

namespace nmt::stand_in {
namespace {

template <class T>
bool transfer(const auto& call, const Descriptor& link, T* items, size_t count = 1) {
  auto* bytes = const_cast<char*>(reinterpret_cast<const char*>(items));
  for (size_t left = count * sizeof(T); left > 0;) {
    const ssize_t done = TEMP_FAILURE_RETRY(call(link.number(), bytes, left, MSG_NOSIGNAL));
    if (done <= 0) return false;
    bytes += done;
    left -= done;
  }
  return true;
}

bool send_to(const Descriptor& link, const Contributions& all) {
  const size_t count = all.size();
  return transfer(send, link, &count) && std::ranges::all_of(all, [&](const Contribution& one) {
           const size_t size = one.values.size();
           return transfer(send, link, &one.header) && transfer(send, link, &size) &&
                  transfer(send, link, one.values.data(), size);
         });
}

bool append_from(const Descriptor& link, Contributions& all) {
  size_t count = 0;
  if (!transfer(recv, link, &count)) return false;
  for (size_t size = 0; count > 0; --count) {
    Contribution& one = all.emplace_back();
    if (!transfer(recv, link, &one.header) || !transfer(recv, link, &size)) return false;
    one.values.resize(size);
    if (!transfer(recv, link, one.values.data(), size)) return false;
  }
  return true;
}

}  // namespace

std::optional<Contributions> Peers::join(const std::string& name, Contributions own) {
  const int ranks = own.front().header.ranks;
  is_hub_ = std::ranges::any_of(own, [](const Contribution& one) { return one.header.rank == 0; });
  if (std::ssize(own) >= ranks) return share(std::move(own));

  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const auto* place = reinterpret_cast<const sockaddr*>(&address);
  Descriptor end(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  require(end.is_open(), "there is no socket to be had");
  if (!is_hub_) {
    while (connect(end.number(), place, sizeof address) != 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    links_.push_back(std::move(end));
    return all_gather(std::move(own));
  }
  require(bind(end.number(), place, sizeof address) == 0 && listen(end.number(), ranks) == 0,
          "two processes hold rank 0");
  while (std::ssize(own) < ranks) {
    links_.emplace_back(TEMP_FAILURE_RETRY(accept4(end.number(), nullptr, nullptr, SOCK_CLOEXEC)));
    if (!append_from(links_.back(), own)) return hang_up(), std::nullopt;
  }
  return share(std::move(own));
}

std::optional<Contributions> Peers::all_gather(Contributions own) const {
  if (!is_hub_) {
    Contributions all;
    if (!send_to(links_.front(), own) || !append_from(links_.front(), all)) return std::nullopt;
    return all;
  }
  for (const Descriptor& link : links_) {
    if (!append_from(link, own)) return hang_up(), std::nullopt;
  }
  return share(std::move(own));
}

std::optional<Contributions> Peers::share(Contributions all) const {
  std::ranges::sort(all, {}, [](const Contribution& one) { return one.header.rank; });
  for (const Descriptor& link : links_) {
    if (!send_to(link, all)) return hang_up(), std::nullopt;
  }
  return all;
}

void Peers::hang_up() const {
  for (const Descriptor& link : links_) shutdown(link.number(), SHUT_RDWR);
}

}  // namespace nmt::stand_in
