#include "nmt/data/mixture.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/base/random.h"

namespace nmt {

uint64_t weighted_size(uint64_t pairs, double weight) {
  const double size = weight * static_cast<double>(pairs);
  return size > 0 ? std::max<uint64_t>(std::llround(size), 1) : 0;
}

Mixture::Mixture(const Corpus& corpus, std::span<const double> weights, uint64_t key)
    : corpus_(&corpus), key_(key) {
  if (std::ranges::all_of(weights, [](double weight) { return weight == 1; })) return;
  uint64_t first_pair = 0;
  uint64_t first_slot = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const uint64_t pairs = corpus.summary().file_sizes.at(i);
    if (const uint64_t slots = weighted_size(pairs, weights[i]); slots > 0) {
      files_.push_back(
          {.pairs = std::vector<uint32_t>(pairs), .first_slot = first_slot, .slots = slots});
      std::iota(files_.back().pairs.begin(), files_.back().pairs.end(), first_pair);
      first_slot += slots;
    }
    first_pair += pairs;
  }
  draw(0);
}

size_t Mixture::size() const {
  return files_.empty() ? corpus_->size() : files_.back().first_slot + files_.back().slots;
}

PairLengths Mixture::lengths(size_t slot) const {
  if (files_.empty()) return corpus_->lengths(slot);
  const File& file = file_of(slot);
  PairLengths most;
  for (size_t i = file.place(slot, 0); i <= file.place(slot, file.pairs.size() - 1); ++i) {
    const PairLengths own = corpus_->lengths(file.pairs[i]);
    most = {std::max(most.source, own.source), std::max(most.target, own.target)};
  }
  return most;
}

void Mixture::draw(int64_t epoch) {
  for (File& file : files_) {
    const uint64_t pairs = file.pairs.size();
    const uint64_t period = (pairs + file.slots - 1) / file.slots;  // Epochs to take every pair.
    const uint64_t key = derive_key(derive_key(key_, file.first_slot), epoch / period);
    std::ranges::sort(file.pairs, {}, [&](uint32_t pair) {
      return std::pair(sort_key(corpus_->lengths(pair)), derive_key(key, pair));
    });
    file.offset = (key % pairs + epoch % period * file.slots) % pairs;
  }
}

SentencePair Mixture::pair(size_t slot) const {
  if (files_.empty()) return corpus_->pair(slot);
  const File& file = file_of(slot);
  return corpus_->pair(file.pairs[file.place(slot, file.offset)]);
}

const Mixture::File& Mixture::file_of(size_t slot) const {
  return *std::prev(std::ranges::upper_bound(files_, slot, {}, &File::first_slot));
}

}  // namespace nmt
