// The training pairs as ids, in a memory-mapped file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "nmt/io/parallel_text.h"
#include "nmt/text/ids.h"
#include "nmt/text/tokenizer.h"
#include "src/base/files.h"

namespace nmt {

// Both include </s>.
struct PairLengths {
  int source = 0;
  int target = 0;
};

// Sorts by the longer side, then by the length difference in alternating directions, so that
// neighbours have similar lengths on both sides.
int64_t sort_key(PairLengths lengths);

// The metadata stored with the ids.
struct CorpusSummary {
  std::string key;  // Everything that the file was made from.
  std::string fingerprint;
  uint64_t blank_pairs = 0;
  uint64_t long_pairs = 0;
  uint64_t context_only = 0;
  UnknownCounts unknowns;
  std::vector<TextPair> held_out;
  std::vector<uint64_t> file_sizes;  // The pairs kept of each file. Only in a weighted corpus.
};

class Corpus {
 public:
  // Empty if the file is missing, damaged or of another version.
  static std::optional<Corpus> open(const Path& path);

  [[nodiscard]] size_t size() const { return entries_.size(); }
  [[nodiscard]] SentencePair pair(size_t index) const;
  [[nodiscard]] PairLengths lengths(size_t index) const {
    return {entries_[index].source_length, entries_[index].target_length};
  }
  // How many of `pairs` also occur here, and how many have a source that does.
  struct Shared {
    size_t pairs = 0, sources = 0;
  };
  [[nodiscard]] Shared count_shared(std::span<const SentencePair> pairs) const;

  // Takes over the scratch file that it was written to, which FUSE cannot read once it is removed.
  void own(FileWriter scratch) { scratch_ = std::make_unique<FileWriter>(std::move(scratch)); }

  [[nodiscard]] const CorpusSummary& summary() const { return summary_; }
  // Of the text alone: paths, compression, line ends and options do not change it.
  [[nodiscard]] const std::string& fingerprint() const { return summary_.fingerprint; }

 private:
  friend class CorpusWriter;

  struct Entry {
    uint64_t start;  // In `ids_`; the target follows the source.
    uint16_t source_length;
    uint16_t target_length;
    uint32_t checksum;
  };

  std::unique_ptr<FileWriter> scratch_;
  MappedFile file_;
  std::span<const int32_t> ids_;
  std::span<const Entry> entries_;
  CorpusSummary summary_;
};

// Streams a corpus into `file`, holding 16 bytes for each pair.
class CorpusWriter {
 public:
  CorpusWriter(FileWriter& file, size_t max_pairs) : file_(file) { entries_.reserve(max_pairs); }

  void add(const SentencePair& pair);
  [[nodiscard]] size_t size() const { return entries_.size(); }
  // Flushes the file, but leaves committing it to its owner.
  Corpus finish(const CorpusSummary& summary);

 private:
  FileWriter& file_;
  std::vector<Corpus::Entry> entries_;
};

}  // namespace nmt
