// Puts a line's translation together from those of its segments.
#pragma once

#include <span>

#include "nmt/document/segment.h"

namespace nmt {

// What the model made of a segment.
struct SegmentOutput {
  std::string text;
  size_t prefix = 0;  // So many bytes were given, and stay as they are.
  // These may be empty if nothing is carried or aligned. No </s> has a span.
  std::vector<TextSpan> source_tokens;            // in the segment's text
  std::vector<TextSpan> tokens;                   // in `text`
  std::span<const std::vector<float>> attention;  // [tokens, source tokens], or larger
  bool is_given = false;                          // The prefix is all of it.
};

class OutputLine {
 public:
  explicit OutputLine(bool aligns) : aligns_(aligns) {}

  void add(const Segment& segment, const SegmentOutput& output);

  [[nodiscard]] const std::string& text() const { return text_; }
  // For each word, the source's that it attends to most, as in "0-0 2-1". White space divides
  // words.
  [[nodiscard]] const std::string& alignment() const { return alignment_; }

 private:
  void append(std::string_view text, bool space_before, int first_source, int last_source);

  bool aligns_;
  std::string text_;
  std::string alignment_;
  int words_ = 0;
  bool in_word_ = false;
  bool word_is_aligned_ = false;
};

}  // namespace nmt
