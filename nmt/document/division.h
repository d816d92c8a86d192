// Divides a segment that is too long for a model.
#pragma once

#include "nmt/document/segment.h"
#include "nmt/text/tokenizer.h"

namespace nmt {

// Appends its parts, each of at most `longest` tokens or else one character. With 0 it stays whole.
void divide(Segment segment, const Tokenizer& tokenizer, int longest,
            std::vector<Segment>& segments);

}  // namespace nmt
