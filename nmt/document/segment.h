// The part of a line that a model translates at once.
#pragma once

#include <string>
#include <vector>

#include "nmt/document/boundaries.h"
#include "nmt/document/casing.h"

namespace nmt {

// Text that the output must have, whatever the model writes.
struct Carried {
  std::string text;
  // What stands for it in the segment's text, and whose translation it replaces. If that is empty,
  // it goes between the translations of its neighbours.
  TextSpan place;
  int first_word = 0, last_word = 0;  // of the line
  bool space_before = true;
};

struct Segment {
  struct Word {
    size_t begin = 0;  // in `text`
    int index = 0;     // among the line's words, which white space divides
  };

  std::string tag;   // such as "<2de> ", which the model reads first
  std::string text;  // If it is empty, the model has nothing to do.
  std::vector<Word> words;
  std::vector<Carried> carried;    // in order
  Casing casing = Casing::kOther;  // to give the output: kUpper or kFirst
  bool space_before = true;        // False within a word that had to be divided.
};

}  // namespace nmt
