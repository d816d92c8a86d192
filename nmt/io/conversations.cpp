#include "nmt/io/conversations.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <nlohmann/json.hpp>

#include "nmt/io/dialogue.h"
#include "nmt/io/dialogue_corpora.h"
#include "nmt/io/formats.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

constexpr std::array kListKeys = {"messages", "turns",        "dialogue",
                                  "dialog",   "conversation", "conversations"};
constexpr std::array<std::string_view, 7> kUnspokenRoles = {
    "system", "developer", "tool", "function", "function_call", "observation", "ipython"};

// Joins the consecutive messages of one speaker into a turn.
class Transcript {
 public:
  // An unnamed speaker always starts a turn.
  void add(std::string_view speaker, std::string text, bool is_target = true) {
    if (speaker.empty() || speaker != speaker_) turns_.emplace_back();
    speaker_ = speaker;
    Turn& turn = turns_.back();
    turn.is_target &= is_target;
    text = one_line(std::move(text));
    turn.text += turn.text.empty() || text.empty() ? text : ' ' + text;
  }

  [[nodiscard]] bool empty() const { return turns_.empty(); }
  Conversation take() {
    speaker_.clear();
    return std::exchange(turns_, {});
  }

 private:
  Conversation turns_;
  std::string speaker_;
};

const Json* first_under(const Json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (const auto found = object.find(key); found != object.end() && !found->is_null())
      return &*found;
  }
  return nullptr;
}

// A string, or a list of parts of which only the text counts.
std::optional<std::string> text_of(const Json* content) {
  if (content != nullptr && content->is_string()) return content->get<std::string>();
  if (content == nullptr || !content->is_array()) return std::nullopt;
  std::string text;
  for (const Json& part : *content) {
    if (!part.contains("type") && !part.contains("text")) return std::nullopt;
    const Json* words = first_under(part, {"text"});
    if (words == nullptr) continue;
    if (!words->is_string()) return std::nullopt;
    (text += text.empty() ? "" : " ") += trim(words->get_ref<const std::string&>());
  }
  return text;
}

bool is_tool_traffic(const Json& message, const Json* content) {
  const auto is_tool_part = [](const Json& part) {
    const Json* type = first_under(part, {"type"});
    return type != nullptr && (*type == "tool_use" || *type == "tool_result");
  };
  return first_under(message, {"tool_calls", "function_call"}) != nullptr ||
         (content != nullptr && std::any_of(content->begin(), content->end(), is_tool_part));
}

Conversation from_json(const Json& record) {
  const Json* list = record.is_array() ? &record : list_of_turns(record);
  if (list == nullptr) {
    throw InputError(
        "expected a list of turns, or an object with one under {}, but found a record{}. "
        "Sentence pairs need --train-jsonl or --valid-jsonl, with --source-field and "
        "--target-field",
        fmt::join(kListKeys, ", "), describe_fields(record));
  }
  Transcript transcript;
  for (size_t i = 0; i < list->size(); ++i) {
    const Json& message = (*list)[i];
    const std::string role =
        lower_case(text_of(first_under(message, {"role", "from"})).value_or(""));
    if (std::ranges::count(kUnspokenRoles, role) > 0) continue;
    const Json* content =
        message.is_string() ? &message : first_under(message, {"content", "value", "text"});
    const std::optional<std::string> text = text_of(content);
    if (is_blank(text.value_or("")) && is_tool_traffic(message, content)) continue;
    if (!text) {
      throw InputError(R"(turn {} must be a string, or an object with text under "content", )"
                       R"("value" or "text")",
                       i + 1);
    }
    const Json* weight = first_under(message, {"weight"});
    if (weight != nullptr && !weight->is_number())
      throw InputError(R"(the "weight" of turn {} must be the number 0 or 1)", i + 1);
    transcript.add(role, *text, weight == nullptr || *weight != 0);
  }
  return transcript.take();
}

// Empty unless every field is "name:value".
std::map<std::string_view, std::string_view> parlai_fields(std::string_view line) {
  std::map<std::string_view, std::string_view> fields;
  for (const std::string_view field : split_words(trim(line), "\t")) {
    const size_t colon = field.find(':');
    if (colon == std::string_view::npos) return {};
    fields[field.substr(0, colon)] = trim(field.substr(colon + 1));
  }
  return fields;
}

void read_parlai(LineReader& reader, const ConversationVisitor& visit) {
  Transcript transcript;
  const auto say = [&](std::string_view speaker, std::string_view written) {
    if (written.empty() || written == "__SILENCE__") return;
    std::string text(written);
    for (const auto& [escape, meaning] : {std::pair("\\n", " "), {"\\t", " "}, {"__PIPE__", "|"}})
      boost::replace_all(text, escape, meaning);
    transcript.add(speaker, text);
  };
  for (std::string line; reader.next(line);) {
    if (is_blank(line)) continue;
    auto fields = parlai_fields(line);
    if (!fields.contains("text")) {
      throw InputError(
          "{}:{}: expected ParlAI's fields with tabs between, as in text:Hi<TAB>labels:Hello",
          reader.name(), reader.line_number());
    }
    const std::string_view labels = fields[fields.contains("labels") ? "labels" : "eval_labels"];
    say("text", fields["text"]);
    say("labels", labels.substr(0, labels.find('|')));  // The others are alternatives.
    const std::string done = lower_case(fields["episode_done"]);
    if (done == "true" || done == "1") visit(transcript.take());
  }
  if (!transcript.empty()) visit(transcript.take());
}

void read_line(LineReader& reader, std::string_view line, const ConversationVisitor& visit) {
  if (is_blank(line) || (has_turn_marks(line) && !opens_json(line))) {
    Conversation turns;
    for (std::string& text : split_at_marks(line)) turns.push_back({std::move(text)});
    return visit(std::move(turns));
  }
  if (!line.starts_with('[') && !line.starts_with('{')) {
    throw InputError(
        "expected a whole conversation: turns that each end in __eou__, or a JSON list");
  }
  const auto is_conversation = [](const Json& json) {
    return json.is_array() || list_of_turns(json) != nullptr;
  };
  read_json_line(reader, line, is_conversation,
                 [&](const Json& record) { visit(from_json(record)); });
}

}  // namespace

void read_conversations(LineReader& reader, std::string_view role,
                        const ConversationVisitor& visit) {
  using enum Format;
  const Format format = format_of(reader);
  if (format == kParlAi) return read_parlai(reader, visit);
  if (format == kNumberedTurns) return read_numbered_turns(reader, visit);
  const std::array readable = {kPlain, kMarkedTurns, kJsonConversations, kOtherJson};
  if (std::ranges::count(readable, format) == 0) refuse_format(reader, role);
  if (is_json(format) && starts_json_document(reader.first_line())) {
    return reader.placing_errors(
        [&] { read_json_document(reader, [&](const Json& record) { visit(from_json(record)); }); });
  }
  for (std::string line; reader.next(line);)
    reader.placing_errors([&] { read_line(reader, trim(line), visit); });
}

bool is_parlai(std::string_view line) {
  const auto fields = parlai_fields(line);
  return fields.contains("text") && (fields.contains("labels") || fields.contains("eval_labels") ||
                                     fields.contains("episode_done"));
}

const Json* list_of_turns(const Json& record) {
  for (const char* key : kListKeys) {
    if (const auto list = record.find(key); list != record.end() && list->is_array()) return &*list;
  }
  return nullptr;
}

}  // namespace nmt
