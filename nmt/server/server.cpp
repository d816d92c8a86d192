#include "nmt/server/server.h"

#include <csignal>
#include <ctime>
#include <nlohmann/json.hpp>

#include "nmt/config/option_table.h"
#include "nmt/server/access.h"
#include "nmt/server/api.h"
#include "src/base/log.h"

namespace nmt {
namespace {

// The build turns these files into string literals.
constexpr std::string_view kPage =
#include <page.html.inc>
    ;
constexpr std::string_view kScript =
#include <page.js.inc>
    ;
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
constexpr const char* kWrongKey = "Invalid API key";

class Routes final : public HttpHandler {
 public:
  Routes(const AccessPolicy& access, ServedModel model, JobQueue::Decode decode, size_t batch_size)
      : access_(access), model_(std::move(model)), queue_(std::move(decode), batch_size) {}

  void handle(const HttpRequest& request, const Reply& reply) override {
    try {
      access_.check_site(request);
      if (request.path.starts_with("/v1/") && !access_.admits(request))
        throw Refusal(401, kWrongKey);
      const bool asks = request.path == "/translate" || request.path == "/v1/chat/completions";
      const std::optional<HttpResponse> fixed =
          asks ? std::nullopt : std::optional(get(request.path));
      if (const std::string method = asks ? "POST" : "GET"; request.method != method) {
        HttpResponse response = refusal(request.path, 405, "this path takes " + method);
        response.headers["Allow"] = method;
        return reply.send(response);
      }
      if (fixed) return reply.send(*fixed);
      submit(question_of(request), request.path, reply);
    } catch (...) {
      reply.send(explain(request.path, std::current_exception()));
    }
  }

  HttpResponse refusal(std::string_view path, int status, std::string_view cause) const override {
    HttpResponse response =
        (path.starts_with("/v1/") ? chat_error : translate_error)(status, cause);
    if (status == 401) response.headers["WWW-Authenticate"] = "Bearer";
    if (status == 429 || status == 503) response.headers["Retry-After"] = "1";
    return response;
  }

 private:
  HttpResponse get(const std::string& path) const {
    if (path == "/health") return json_response({{"status", "ok"}});
    if (path == "/languages") return list_languages(model_);
    if (path == "/v1/models") return list_models(model_);
    if (path == "/") {
      return {200,
              "text/html; charset=utf-8",
              std::string(kPage),
              {{"Content-Security-Policy", kPagePolicy}}};
    }
    if (path == "/page.js") {
      return {200, "text/javascript; charset=utf-8",
              fmt::format("const chats = {}, needsKey = {};\n{}", model_.context_turns > 0,
                          access_.needs_key(), kScript)};
    }
    throw Refusal(404,
                  "the paths are /, /translate, /languages, /health, /v1/chat/completions and "
                  "/v1/models");
  }

  Question question_of(const HttpRequest& request) const {
    const Json parameters = parameters_of(request);
    if (request.path != "/translate") return chat_question(parameters, model_);
    if (!access_.admits(request, text_in(parameters, "api_key").value_or("")))
      throw Refusal(403, kWrongKey);
    return translate_question(parameters, model_);
  }

  void submit(Question question, const std::string& path, const Reply& reply) {
    auto finish = [this, path, reply, answer = std::move(question.answer)](
                      const Found& found, const std::exception_ptr& failure) {
      reply.send(failure ? explain(path, failure) : answer(found));
    };
    if (!queue_.submit({std::move(question.lines), std::move(question.options), std::move(finish),
                        reply.is_abandoned})) {
      throw Refusal(429, "too much text is waiting; try again shortly");
    }
  }

  // Only a request's own faults can quote it, and those are not logged.
  HttpResponse explain(std::string_view path, const std::exception_ptr& failure) const try {
    std::rethrow_exception(failure);
  } catch (const Refusal& error) {
    return refusal(path, error.status, error.what());
  } catch (const InputError& error) {
    return refusal(path, 400, error.what());
  } catch (const Error& error) {
    warn("a request failed: {}", error.what());
    return refusal(path, 500, error.what());
  } catch (const std::exception& error) {
    return refusal(path, 500, error.what());
  }

  const AccessPolicy& access_;
  const ServedModel model_;
  JobQueue queue_;  // Last, since its jobs refer to the rest.
};

std::string name_of_model(const DecodeConfig& config) {
  if (!config.model) return "ensemble";
  return (std::filesystem::absolute(*config.model) / "")
      .lexically_normal()
      .parent_path()
      .filename();
}

}  // namespace

void serve(const ServerConfig& config, const std::function<void(const std::string&)>& on_ready) {
  const AccessPolicy access(*config.host, config.api_key_file);
  HttpServer server(*config.host, *config.port);

  // The decoder's warnings may quote its input, so only those of the start are logged.
  bool started = false;
  Translator translator(config, [&](LogLevel, std::string_view line) {
    if (!started) log_line(line);
  });
  translator.search({});
  started = true;
  const ServedModel model{.name = name_of_model(config),
                          .context_turns = translator.config().context_turns.value_or(0),
                          .source_language = config.source_language.value_or(""),
                          .target_language = config.target_language.value_or(""),
                          .started = std::time(nullptr)};

  std::exception_ptr stall;
  OptionValues current;
  const auto decode = [&](const Translator::Lines& lines, const OptionValues& options) {
    try {
      if (options != current) translator.set_options(config_from<DecodeConfig>(options));
      current = options;
      if (options.contains("seed")) translator.restart_sampling();
      return translator.search(lines, {}, {}, /*align=*/false);
    } catch (const Stalled&) {  // The device is lost, and only a new process can have it back.
      if (!std::exchange(stall, std::current_exception())) std::raise(SIGTERM);
      throw;
    }
  };
  {
    Routes routes(access, model, decode, *translator.config().decode_batch_size);
    server.run(routes, [&] { on_ready(server.url()); });
  }
  if (stall) std::rethrow_exception(stall);
}

}  // namespace nmt
