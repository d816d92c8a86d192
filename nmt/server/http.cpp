#include "nmt/server/http.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <cctype>
#include <optional>
#include <set>

#include "src/base/errors.h"

namespace nmt {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

// Closing a socket with unread input resets it, and the client may then miss its refusal.
constexpr int kLingerSeconds = 2;
constexpr size_t kMostLingering = 256;  // refused connections beyond kMostConnections

asio::ip::address address_of(const std::string& host, ErrorCode& error) {
  return asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
}

}  // namespace

struct HttpServer::Listener {
  void accept();
  void stop();

  asio::io_context context{1};
  tcp::acceptor acceptor{context};
  asio::signal_set signals{context};
  asio::steady_timer pause{context};
  HttpHandler* handler = nullptr;
  std::set<std::shared_ptr<Connection>> connections;
  bool stopping = false;
};

// One request at a time: read, handed over, answered. It lives until `close`.
class HttpServer::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Listener& listener, tcp::socket socket)
      : listener_(listener), socket_(std::move(socket)), deadline_(listener.context) {
    ErrorCode ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
  }

  void read_request() {
    path_.clear();
    Parser& parser = parser_.emplace();
    parser.header_limit(kMostHeaderBytes);
    parser.body_limit(kMostBodyBytes);
    header_bytes_ = 0;
    expire_in(kHeaderSeconds);
    read_header({});
  }

  void refuse(int status, std::string_view cause) {
    keep_alive_ = false;
    write(listener_.handler->refusal(path_, status, cause));
  }

  void close_if_idle() {
    ErrorCode ignored;
    if (parser_ && !parser_->got_some() && socket_.available(ignored) == 0) close();
  }

 private:
  using Parser = http::request_parser<http::string_body>;

  // All handlers have one type, so that Beast's templates are compiled once.
  struct Continuation {
    void operator()(ErrorCode error, size_t /*bytes*/ = 0) const {
      if (self->socket_.is_open()) ((*self).*next)(error);
    }

    std::shared_ptr<Connection> self;
    void (Connection::*next)(ErrorCode);
  };

  Continuation then(void (Connection::*next)(ErrorCode)) { return {shared_from_this(), next}; }

  void expire_in(int seconds) {
    deadline_.expires_after(std::chrono::seconds(seconds));
    deadline_.async_wait(then(&Connection::expire));
  }

  void expire(ErrorCode /*error*/) {
    if (deadline_.expiry() > std::chrono::steady_clock::now()) return;  // It has been put off.
    if (!parser_ || !parser_->got_some()) return close();
    timed_out_ = true;
    ErrorCode ignored;
    socket_.shutdown(tcp::socket::shutdown_receive, ignored);  // This ends the read.
  }

  // Boost 1.74's own loop limits each part of a header that comes in parts, and not the whole.
  void read_header(ErrorCode error) {
    if (error || timed_out_) return fail(error);
    Parser& parser = parser_.value();
    // Some clients end a body with a line break.
    while (!parser.got_some() && buffer_.size() > 0 &&
           std::isspace(*static_cast<const unsigned char*>(buffer_.data().data())) != 0) {
      buffer_.consume(1);
    }
    const size_t parsed = buffer_.size() > 0 ? parser.put(buffer_.data(), error) : 0;
    buffer_.consume(parsed);
    header_bytes_ += parsed;
    if (header_bytes_ + (parser.is_header_done() ? 0 : buffer_.size()) > kMostHeaderBytes)
      return fail(http::error::header_limit);
    const auto& header = parser.get();
    const std::string target(header.target());
    path_ = target.substr(0, target.find('?'));
    headers_only_ = header.method() == http::verb::head;
    if (error && error != http::error::need_more) return fail(error);
    if (parser.is_header_done()) return read_body();
    socket_.async_read_some(buffer_.prepare(kMostHeaderBytes),
                            [again = then(&Connection::read_header)](ErrorCode code, size_t bytes) {
                              again.self->buffer_.commit(bytes);
                              again(code);
                            });
  }

  void read_body() {
    const auto& header = parser_.value().get();
    if (header.count(http::field::transfer_encoding) > 0 && !parser_.value().chunked())
      return refuse(400, "the only Transfer-Encoding is chunked");
    expire_in(kBodySeconds);
    if (header.version() >= 11 &&
        boost::beast::iequals(header[http::field::expect], "100-continue")) {
      response_ = {http::status::continue_, header.version()};
      return http::async_write(socket_, response_, then(&Connection::read_rest));
    }
    read_rest({});
  }

  void read_rest(ErrorCode error) {
    if (error) return close();
    http::async_read(socket_, buffer_, parser_.value(), then(&Connection::hand_over));
  }

  void fail(ErrorCode error) {
    if (timed_out_) return refuse(408, "the request took too long to arrive");
    if (error == http::error::body_limit) {
      return refuse(413, fmt::format("the body is over {} MiB; send the text in several requests",
                                     kMostBodyBytes >> 20));
    }
    if (error == http::error::header_limit || error == http::error::buffer_overflow)
      return refuse(431, fmt::format("the headers are over {} KiB", kMostHeaderBytes >> 10));
    if (error == asio::error::eof) return close();
    refuse(400, "this is not an HTTP request: " + error.message());
  }

  void hand_over(ErrorCode error) {
    if (error || timed_out_) return fail(error);
    auto message = parser_.value().release();
    parser_.reset();
    keep_alive_ = message.keep_alive();
    version_ = message.version();
    const std::string target(message.target());
    const HttpRequest request{
        .method = headers_only_ ? "GET" : std::string(message.method_string()),
        .path = path_,
        .query = target.substr(std::min(path_.size() + 1, target.size())),
        .host = std::string(message[http::field::host]),
        .origin = std::string(message[http::field::origin]),
        .authorization = std::string(message[http::field::authorization]),
        .content_type = std::string(message[http::field::content_type]),
        .body = std::move(message.body())};

    // The waiting deadline keeps the server running until the answer is there.
    deadline_.expires_at(asio::steady_timer::time_point::max());
    deadline_.async_wait(then(&Connection::expire));
    awaits_answer_ = true;
    socket_.async_wait(tcp::socket::wait_read, then(&Connection::notice_departure));
    const std::weak_ptr<Connection> weak = weak_from_this();
    const auto send = [weak, &context = listener_.context](HttpResponse response) {
      asio::post(context, [weak, answer = std::move(response)]() mutable {
        if (const auto self = weak.lock(); self && self->socket_.is_open())
          self->write(std::move(answer));
      });
    };
    listener_.handler->handle(request, {send, [weak] { return weak.expired(); }});
  }

  // A socket that is readable with nothing to read has been closed.
  void notice_departure(ErrorCode error) {
    if (error || !awaits_answer_) return;
    char byte = 0;
    socket_.non_blocking(true, error);
    socket_.receive(asio::buffer(&byte, 1), tcp::socket::message_peek, error);
    if (error == asio::error::would_block) {
      socket_.async_wait(tcp::socket::wait_read, then(&Connection::notice_departure));
    } else if (error) {
      close();
    }
  }

  void write(HttpResponse answer) {
    parser_.reset();
    ErrorCode ignored;
    if (std::exchange(awaits_answer_, false)) socket_.cancel(ignored);
    keep_alive_ &= !listener_.stopping;
    response_ = {static_cast<http::status>(answer.status), version_, std::move(answer.body)};
    response_.set(http::field::content_type, answer.content_type);
    response_.set(http::field::cache_control, "no-store");
    response_.set("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : answer.headers) response_.set(name, value);
    response_.keep_alive(keep_alive_);
    response_.prepare_payload();
    if (std::exchange(headers_only_, false)) response_.body().clear();
    expire_in(kBodySeconds);
    http::async_write(socket_, response_, then(&Connection::go_on));
  }

  void go_on(ErrorCode error) {
    std::string().swap(response_.body());
    if (!error && keep_alive_ && !listener_.stopping) return read_request();
    if (!error) socket_.shutdown(tcp::socket::shutdown_send, error);
    expire_in(kLingerSeconds);
    discard_input(error);
  }

  void discard_input(ErrorCode error) {
    if (error) return close();
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(kMostHeaderBytes), then(&Connection::discard_input));
  }

  void close() {
    const auto self = shared_from_this();
    ErrorCode ignored;
    socket_.close(ignored);
    deadline_.cancel();
    listener_.connections.erase(self);
  }

  Listener& listener_;
  tcp::socket socket_;
  asio::steady_timer deadline_;
  boost::beast::flat_buffer buffer_{2 * kMostHeaderBytes};  // This also bounds a chunk's header.
  std::optional<Parser> parser_;                            // while a request is being read
  http::response<http::string_body> response_;
  std::string path_;
  size_t header_bytes_ = 0;  // parsed so far
  unsigned version_ = 11;
  bool keep_alive_ = false, headers_only_ = false, awaits_answer_ = false, timed_out_ = false;
};

void HttpServer::Listener::accept() {
  acceptor.async_accept([this](ErrorCode error, tcp::socket socket) {
    if (error && stopping) return;
    if (error) {  // The process may be out of descriptors.
      pause.expires_after(std::chrono::milliseconds(50));
      return pause.async_wait([this](ErrorCode) { accept(); });
    }
    if (connections.size() < kMostConnections + kMostLingering) {
      const auto connection = std::make_shared<Connection>(*this, std::move(socket));
      connections.insert(connection);
      if (connections.size() > kMostConnections) {
        connection->refuse(
            503, fmt::format("the server has {} connections; try again shortly", kMostConnections));
      } else {
        connection->read_request();
      }
    }
    if (!stopping) accept();
  });
}

void HttpServer::Listener::stop() {
  stopping = true;
  signals.clear();  // A second one ends the process.
  acceptor.close();
  for (const auto& connection : std::set(connections)) connection->close_if_idle();
}

std::string checked_address(const std::string& host) {
  ErrorCode error;
  address_of(host, error);
  if (!error) return host;
  throw InputError(
      "--host takes an address, as in 127.0.0.1, 0.0.0.0 or ::1, not '{}'; the port goes in --port",
      host);
}

bool is_loopback(const std::string& host) {
  ErrorCode error;
  return address_of(host, error).is_loopback() && !error;
}

HttpServer::HttpServer(const std::string& host, int port)
    : listener_(std::make_unique<Listener>()) {
  ErrorCode ignored;
  const tcp::endpoint endpoint(address_of(checked_address(host), ignored), port);
  try {
    listener_->acceptor = tcp::acceptor(listener_->context, endpoint);
  } catch (const boost::system::system_error& failure) {
    throw InputError("cannot listen on {} at port {}: {}; give another --port or --host", host,
                     port, failure.code().message());
  }
}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  const tcp::endpoint endpoint = listener_->acceptor.local_endpoint();
  const std::string address = endpoint.address().to_string();
  return fmt::format("http://{}:{}", endpoint.address().is_v6() ? '[' + address + ']' : address,
                     endpoint.port());
}

void HttpServer::run(HttpHandler& handler, const std::function<void()>& on_ready) {
  Listener& listener = *listener_;
  listener.handler = &handler;
  for (const int signal : {SIGTERM, SIGINT}) listener.signals.add(signal);
  listener.signals.async_wait([&listener](ErrorCode, int) { listener.stop(); });
  listener.accept();
  on_ready();
  listener.context.run();
}

}  // namespace nmt
