// POST /v1/chat/completions and GET /v1/models.
#include <atomic>
#include <ctime>
#include <nlohmann/json.hpp>

#include "nmt/io/dialogue.h"
#include "nmt/io/text_check.h"
#include "nmt/server/api.h"

namespace nmt {
namespace {

// Clients send limits that are meant for language models, and the model's own is lower.
constexpr int64_t kMostTokensHeeded = 512;

std::string content_of(const Json& message) {
  const auto content = message.find("content");
  if (content == message.end() || !content->is_array())
    return text_in(message, "content").value_or("");
  std::string text;
  for (const Json& part : *content) {
    if (text_in(part, "type") != "text") throw InputError("only text can be read, not other parts");
    text += (text.empty() ? "" : "\n") + text_at(part, "text");
  }
  return text;
}

// What the user and the assistant said. The model has learnt no instructions.
Turns conversation_of(const Json& parameters) {
  const auto messages = parameters.find("messages");
  if (messages == parameters.end() || !messages->is_array())
    throw InputError(R"("messages" must be a list of objects with "role" and "content")");
  Turns turns;
  for (const Json& message : *messages) {
    const std::string role = text_at(message, "role");
    if (role == "user" || role == "assistant") turns.push_back(content_of(message));
  }
  if (turns.empty()) throw InputError(R"("messages" has none with the role "user")");
  return turns;
}

Translator::Lines lines_for(Turns turns, const ServedModel& model) {
  Translator::Lines lines;
  if (model.context_turns == 0) {
    add_lines(turns.back(), lines);
    return lines;
  }
  if (is_blank(turns.back())) return {""};
  std::erase_if(turns, is_blank);
  for (std::string& turn : turns) turn = one_line(turn);
  add_lines(spell_context(context_of(turns, model.context_turns)), lines);
  return lines;
}

int64_t choices_in(const Json& parameters) {
  return integer_in(parameters, "n", 1, kMostAlternatives + 1).value_or(1);
}

OptionValues options_of(const Json& parameters) {
  for (const char* name : {"stop", "tools", "functions", "logit_bias", "top_logprobs",
                           "frequency_penalty", "presence_penalty"}) {
    if (is_set(parameters, name)) throw InputError(R"("{}" is not supported; leave it out)", name);
  }
  if (is_set(parameters, "response_format") &&
      text_in(parameters["response_format"], "type") != "text")
    throw InputError(R"(the only "response_format" is text)");
  OptionValues options;
  if (const auto value = number_in(parameters, "temperature", 0, 2))
    options["temperature"] = words_of(*value);
  if (const auto value = number_in(parameters, "top_p", 0, 1))
    options["top-p"] = words_of(std::max(*value, 1e-6));
  if (const Json seed = parameters.value("seed", Json()); !seed.is_null()) {
    if (!seed.is_number_integer()) throw InputError(R"("seed" must be a whole number)");
    options["seed"] = words_of(seed.get<int64_t>() & ((int64_t{1} << 53) - 1));
  }
  if (const int64_t choices = choices_in(parameters); choices > 1)
    options["n-best"] = words_of(choices);
  for (const char* name : {"max_tokens", "max_completion_tokens"}) {
    const auto value = integer_in(parameters, name, 1, 1e9);
    if (value && *value <= kMostTokensHeeded) options["max-output-length"] = words_of(*value);
  }
  return options;
}

OrderedJson logprobs_of(const Translation& reply) {
  OrderedJson content = OrderedJson::array();
  for (size_t t = 0; t < reply.tokens.size(); ++t) {
    std::string token = reply.tokens[t];
    if (token == "</s>") continue;
    if (token.starts_with(kPieceMarker)) token.replace(0, kPieceMarker.size(), " ");
    content.push_back({{"token", token},
                       {"logprob", reply.token_scores[t]},
                       {"bytes", std::vector<uint8_t>(token.begin(), token.end())},
                       {"top_logprobs", OrderedJson::array()}});
  }
  return {{"content", content}, {"refusal", nullptr}};
}

struct Completion {
  HttpResponse whole(const Found& found) const {
    OrderedJson body = envelope("chat.completion");
    for (int64_t index = 0; index < choices; ++index) {
      const Translation reply = joined(found, index);
      body["choices"].push_back(
          {{"index", index},
           {"message", {{"role", "assistant"}, {"content", reply.text}, {"refusal", nullptr}}},
           {"logprobs", with_logprobs ? logprobs_of(reply) : OrderedJson()},
           {"finish_reason", finish_reason(reply)}});
    }
    return json_response(body);
  }

  // A search knows its best reply only at the end, so the events all go at once.
  HttpResponse streamed(const Found& found) const {
    std::string events;
    for (int64_t index = 0; index < choices; ++index) {
      const Translation reply = joined(found, index);
      const auto add = [&](const OrderedJson& delta, const OrderedJson& logprobs,
                           const OrderedJson& reason) {
        OrderedJson chunk = envelope("chat.completion.chunk");
        chunk["choices"].push_back({{"index", index},
                                    {"delta", delta},
                                    {"logprobs", logprobs},
                                    {"finish_reason", reason}});
        events += fmt::format("data: {}\n\n", to_ordered_text(chunk));
      };
      add({{"role", "assistant"}, {"content", ""}}, nullptr, nullptr);
      add({{"content", reply.text}}, with_logprobs ? logprobs_of(reply) : OrderedJson(), nullptr);
      add(OrderedJson::object(), nullptr, finish_reason(reply));
    }
    return {200, "text/event-stream", events + "data: [DONE]\n\n"};
  }

  static const char* finish_reason(const Translation& reply) {
    return reply.truncated ? "length" : "stop";
  }

  OrderedJson envelope(const char* object) const {
    return {{"id", id}, {"object", object}, {"created", created}, {"model", model}};
  }

  std::string id, model;
  int64_t created = 0;
  int64_t choices = 1;
  bool with_logprobs = false;
};

}  // namespace

Question chat_question(const Json& parameters, const ServedModel& model) {
  static std::atomic<int64_t> count = 0;
  Question question{lines_for(conversation_of(parameters), model), options_of(parameters)};
  const Completion completion{.id = fmt::format("chatcmpl-{}-{}", model.started, ++count),
                              .model = model.name,
                              .created = std::time(nullptr),
                              .choices = choices_in(parameters),
                              .with_logprobs = is_set(parameters, "logprobs")};
  question.answer = std::bind_front(
      is_set(parameters, "stream") ? &Completion::streamed : &Completion::whole, completion);
  return question;
}

HttpResponse list_models(const ServedModel& model) {
  const OrderedJson entry{{"id", model.name},
                          {"object", "model"},
                          {"created", model.started},
                          {"owned_by", "nmt_train"}};
  return json_response({{"object", "list"}, {"data", OrderedJson::array({entry})}});
}

HttpResponse chat_error(int status, std::string_view cause) {
  const OrderedJson code = status == 401   ? OrderedJson("invalid_api_key")
                           : status == 429 ? OrderedJson("rate_limit_exceeded")
                                           : OrderedJson();
  const OrderedJson error{{"message", cause},
                          {"type", status >= 500 ? "server_error" : "invalid_request_error"},
                          {"param", nullptr},
                          {"code", code}};
  return json_response({{"error", error}}, status);
}

}  // namespace nmt
