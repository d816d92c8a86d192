// A bounded sample of a corpus, from which its defaults and its checks follow.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "nmt/io/parallel_text.h"
#include "nmt/text/tokenizer.h"

namespace nmt {

struct SampledPair {
  uint64_t number = 0;  // in its file, from 0
  std::array<std::string, 2>
      text;  // by side; only the start of a long one, and a context's last turn
  std::array<double, 2> log_bytes{};

  const std::string& operator[](Side side) const { return text[static_cast<int>(side)]; }
};

// Runs of consecutive pairs, from all over a file or a pair of files.
struct FileSample {
  std::string name;  // of both files
  uint64_t size = 0;
  std::vector<SampledPair> pairs;
};

struct CorpusSample {
  std::vector<FileSample> files;
  std::vector<SampledPair> pairs;  // of them all, in proportion to their sizes
  uint64_t size = 0;
  size_t groups = 0;  // different sources or conversations, counted up to a thousand
  bool dialogues = false;
  std::array<std::map<char32_t, uint64_t>, 2>
      characters;  // Counts of the whole text in NFC, by side.
};

CorpusSample sample_corpus(ParallelText& text);

// Pearson's, of the two sides' lengths. 0 if either does not vary.
class Correlation {
 public:
  void add(double x, double y);
  [[nodiscard]] double value() const;
  [[nodiscard]] int count() const { return count_; }

 private:
  int count_ = 0;
  double x_ = 0, y_ = 0, xx_ = 0, yy_ = 0, xy_ = 0;
};

}  // namespace nmt
