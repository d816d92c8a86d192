// The file holds the ids, an entry for each pair, the summary as JSON, and a footer. It is only a
// cache: to change the format or how text becomes ids, change kFormat, and old files are rebuilt.
#include "nmt/data/corpus.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "src/base/checksum.h"
#include "src/base/errors.h"

namespace nmt {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TextPair, source, target)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UnknownCount, unknown, tokens)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CorpusSummary, key, fingerprint, blank_pairs, long_pairs,
                                   context_only, unknowns, held_out, file_sizes)

namespace {

constexpr uint32_t kFormat = 0x6e6d7402;

struct Footer {
  uint64_t entries_start;
  uint64_t summary_start;
  uint32_t checksum;  // Of the entries and the summary. Each entry has that of its ids.
  uint32_t format;
};

template <class T>
std::string_view bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
std::span<const T> array_in(std::string_view bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

uint32_t checksum_of(const SentencePair& pair) {
  return checksum(bytes_of(pair.target), checksum(bytes_of(pair.source)));
}

}  // namespace

int64_t sort_key(PairLengths lengths) {
  const int64_t major = std::max(lengths.source, lengths.target);
  const int64_t minor = lengths.source - lengths.target;
  return (major << 32) + (major % 2 == 0 ? minor : -minor);
}

std::optional<Corpus> Corpus::open(const Path& path) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path, missing)) return std::nullopt;
  Corpus corpus;
  corpus.file_ = MappedFile(path);
  std::string_view bytes = corpus.file_.bytes();

  Footer footer{};
  if (bytes.size() < sizeof footer) return std::nullopt;
  std::memcpy(&footer, bytes.data() + bytes.size() - sizeof footer, sizeof footer);
  bytes.remove_suffix(sizeof footer);
  if (footer.format != kFormat || footer.entries_start > footer.summary_start ||
      footer.summary_start > bytes.size() || footer.entries_start % alignof(Entry) != 0 ||
      footer.checksum != checksum(bytes.substr(footer.entries_start))) {
    return std::nullopt;
  }
  corpus.ids_ = array_in<int32_t>(bytes.substr(0, footer.entries_start));
  corpus.entries_ =
      array_in<Entry>(bytes.substr(0, footer.summary_start).substr(footer.entries_start));
  try {
    nlohmann::json::parse(bytes.substr(footer.summary_start)).get_to(corpus.summary_);
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
  return corpus;
}

SentencePair Corpus::pair(size_t index) const {
  const Entry& entry = entries_[index];
  const size_t length = entry.source_length + entry.target_length;
  if (entry.start <= ids_.size() && length <= ids_.size() - entry.start) {
    const int32_t* source = ids_.data() + entry.start;
    const int32_t* target = source + entry.source_length;
    SentencePair pair{{source, target}, {target, source + length}};
    if (checksum_of(pair) == entry.checksum) return pair;
  }
  throw Error("the cache of the tokenised corpus is damaged; empty --cache-dir and run again");
}

Corpus::Shared Corpus::count_shared(std::span<const SentencePair> pairs) const {
  struct Unseen {
    size_t sources = 0;
    std::vector<const Ids*> targets;
  };
  std::unordered_map<std::string_view, Unseen> by_source;
  for (const SentencePair& wanted : pairs) {
    Unseen& unseen = by_source[bytes_of(wanted.source)];
    ++unseen.sources;
    unseen.targets.push_back(&wanted.target);
  }
  Shared shared;
  for (size_t i = 0; i < size(); ++i) {
    const SentencePair own = pair(i);
    const auto found = by_source.find(bytes_of(own.source));
    if (found == by_source.end()) continue;
    shared.sources += std::exchange(found->second.sources, 0);
    shared.pairs +=
        std::erase_if(found->second.targets, [&](const Ids* ids) { return *ids == own.target; });
  }
  return shared;
}

void CorpusWriter::add(const SentencePair& pair) {
  entries_.push_back({.start = file_.bytes_written() / sizeof(int32_t),
                      .source_length = static_cast<uint16_t>(pair.source.size()),
                      .target_length = static_cast<uint16_t>(pair.target.size()),
                      .checksum = checksum_of(pair)});
  file_.write(bytes_of(pair.source));
  file_.write(bytes_of(pair.target));
}

Corpus CorpusWriter::finish(const CorpusSummary& summary) {
  file_.write(std::string(file_.bytes_written() % alignof(Corpus::Entry), '\0'));
  const std::string json = nlohmann::json(summary).dump();
  const Footer footer{.entries_start = file_.bytes_written(),
                      .summary_start = file_.bytes_written() + bytes_of(entries_).size(),
                      .checksum = checksum(json, checksum(bytes_of(entries_))),
                      .format = kFormat};
  file_.write(bytes_of(entries_));
  file_.write(json);
  file_.write_array(std::span(&footer, 1));
  file_.flush();
  std::optional<Corpus> corpus = Corpus::open(file_.reading_path());
  if (!corpus) throw Error("cannot read back the tokenised corpus");
  return std::move(*corpus);
}

}  // namespace nmt
