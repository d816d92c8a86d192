#include "nmt/data/sample.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace nmt {
namespace {

constexpr size_t kMostPairs = 8192;  // of all the files, unless there are very many
constexpr size_t kMostGroups = 1000;
constexpr uint64_t kRunPairs = 32;
constexpr size_t kMostBytes = 1000;  // of a side

}  // namespace

CorpusSample sample_corpus(ParallelText& text) {
  CorpusSample sample{.size = text.survey().pairs, .dialogues = text.context_turns() > 0};
  const size_t most = std::max<size_t>(kMostPairs / text.file_count(), 2 * kRunPairs);
  std::array<std::vector<uint64_t>, 2> counts;  // by character
  std::unordered_set<size_t> groups;
  FileSample file;
  uint64_t stride = 1;  // in runs
  const auto is_skipped = [&](uint64_t number) { return number / kRunPairs % stride != 0; };

  const auto add_pair = [&](std::string_view source, std::string_view target) {
    const std::array sides = {last_turn(source), target};
    if (groups.size() < kMostGroups)
      groups.insert(sample.dialogues ? text.conversation_hash()
                                     : std::hash<std::string_view>()(source));
    SampledPair pair{.number = file.size++};
    for (size_t side = 0; side < sides.size(); ++side) {
      const std::string normal = normalize(sides[side], Normalization::kNfc);
      for (std::string_view rest = normal; !rest.empty();) {
        const char32_t character = take_character(rest);
        if (character >= counts[side].size()) counts[side].resize(character + 1);
        ++counts[side][character];
      }
      if (is_skipped(pair.number)) continue;
      pair.text[side] = valid_utf8(sides[side].substr(0, kMostBytes));
      pair.log_bytes[side] = std::log(normal.size() + 1);
    }
    if (!is_skipped(pair.number)) file.pairs.push_back(std::move(pair));
    if (file.pairs.size() <= most) return;
    stride *= 2;
    std::erase_if(file.pairs, [&](const SampledPair& kept) { return is_skipped(kept.number); });
  };
  text.for_each(add_pair, /*after_file=*/[&] {
    const std::string& source = text.file_name(sample.files.size());
    const std::string& target = text.target_name(sample.files.size());
    file.name = source == target ? source : fmt::format("{} and {}", source, target);
    sample.files.push_back(std::exchange(file, {}));
    stride = 1;
  });

  for (const FileSample& own : sample.files) {
    const size_t count =
        std::min<size_t>(own.pairs.size(), (kMostPairs * own.size + sample.size - 1) / sample.size);
    for (size_t i = 0; i < count; ++i)
      sample.pairs.push_back(own.pairs[i * own.pairs.size() / count]);
  }
  for (size_t side = 0; side < counts.size(); ++side) {
    for (char32_t character = 0; character < counts[side].size(); ++character) {
      if (counts[side][character] > 0) sample.characters[side][character] = counts[side][character];
    }
  }
  sample.groups = groups.size();
  return sample;
}

void Correlation::add(double x, double y) {
  ++count_;
  x_ += x;
  y_ += y;
  xx_ += x * x;
  yy_ += y * y;
  xy_ += x * y;
}

double Correlation::value() const {
  const double x_spread = count_ * xx_ - x_ * x_;
  const double y_spread = count_ * yy_ - y_ * y_;
  if (std::min(x_spread, y_spread) <= 1e-9 * count_ * count_) return 0;
  return (count_ * xy_ - x_ * y_) / std::sqrt(x_spread * y_spread);
}

}  // namespace nmt
