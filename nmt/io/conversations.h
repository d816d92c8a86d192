// Reads conversations: marked turns, JSON messages, and ParlAI's text.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "nmt/io/json_records.h"

namespace nmt {

struct Turn {
  std::string text;       // On one line. It may be blank.
  bool is_target = true;  // Otherwise it is only ever context.
};

using Conversation = std::vector<Turn>;
using ConversationVisitor = std::function<void(Conversation)>;

// `role` is "train" or "valid", for messages.
void read_conversations(LineReader& reader, std::string_view role,
                        const ConversationVisitor& visit);

bool is_parlai(std::string_view line);
// That of a JSON object, or null.
const Json* list_of_turns(const Json& record);

}  // namespace nmt
