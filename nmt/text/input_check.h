// Says when text does not suit the tokenizer that it is given to.
#pragma once

#include "nmt/text/tokenizer.h"

namespace nmt {

// Those that a tokenizer with these settings is made for.
Artifacts expected_artifacts(const TokenizerSettings& settings);

// A TextCheck of what a trained model is given, a few sentences at a time. Each warning comes once.
class InputCheck {
 public:
  InputCheck(const Tokenizer& tokenizer, Side side);

  void add(std::string_view sentence, std::span<const int32_t> ids);
  void report(std::string_view name);

 private:
  const Tokenizer& tokenizer_;
  Side side_;
  TextCheck check_;
  Artifacts known_;
  int64_t tokens_ = 0;
  int64_t unknown_ = 0;
  bool warned_of_unknowns_ = false;
};

// For a tokenizer that was learnt from other text, and that `origin` names.
void report_missing_characters(const Tokenizer& tokenizer, std::string_view origin,
                               ParallelText& text);

}  // namespace nmt
