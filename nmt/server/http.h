// HTTP/1.1 on one thread, with limits on what a client can hold. It knows nothing of the routes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

namespace nmt {

constexpr size_t kMostHeaderBytes = size_t{16} << 10;
constexpr size_t kMostBodyBytes = size_t{1} << 20;
constexpr size_t kMostConnections = 512;
constexpr int kHeaderSeconds = 10;  // also between a connection's requests
constexpr int kBodySeconds = 30;    // to send one, or to take the answer

struct HttpRequest {
  std::string method, path, query;
  std::string host, origin, authorization, content_type;  // empty if there is no such header
  std::string body;
};

struct HttpResponse {
  int status = 200;
  std::string content_type, body;
  std::map<std::string, std::string> headers;
};

// The way back to one request's client. Any thread may use it while the server lives.
struct Reply {
  std::function<void(HttpResponse)> send;  // once
  std::function<bool()> is_abandoned;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;
  virtual void handle(const HttpRequest& request, const Reply& reply) = 0;  // without waiting
  // An error as the clients of that path expect it. The path is empty if it is not known.
  virtual HttpResponse refusal(std::string_view path, int status, std::string_view cause) const = 0;
};

// `host` is an address in digits, or localhost. The first throws InputError for anything else.
std::string checked_address(const std::string& host);
bool is_loopback(const std::string& host);

class HttpServer {
 public:
  // Listens at once; port 0 is any free one. Throws InputError.
  HttpServer(const std::string& host, int port);
  ~HttpServer();

  std::string url() const;
  // Calls `on_ready`, and serves until SIGTERM or SIGINT. Returns when all that it had accepted by
  // then is answered.
  void run(HttpHandler& handler, const std::function<void()>& on_ready);

 private:
  class Connection;
  struct Listener;

  std::unique_ptr<Listener> listener_;
};

}  // namespace nmt
