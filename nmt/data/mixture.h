// The pairs that an epoch takes from a corpus whose files have weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nmt/data/corpus.h"

namespace nmt {

// How many pairs an epoch takes from a file.
uint64_t weighted_size(uint64_t pairs, double weight);

// An epoch is a fixed row of slots, each holding a pair. A file's slots are filled by systematic
// sampling from its pairs, sorted by length. So a slot always holds pairs of similar length, and
// batches can be cut once for all epochs. The sample moves on by one pair in each epoch: at a
// weight of 0.25, four epochs take every pair once, and then the pairs are shuffled again.
class Mixture {
 public:
  // `corpus` must outlive the mixture. Without weights, slot i always holds pair i.
  Mixture(const Corpus& corpus, std::span<const double> weights, uint64_t key);

  [[nodiscard]] size_t size() const;
  // No pair that the slot ever holds is longer on either side.
  [[nodiscard]] PairLengths lengths(size_t slot) const;

  void draw(int64_t epoch);
  [[nodiscard]] SentencePair pair(size_t slot) const;  // In the epoch last drawn.

 private:
  struct File {
    std::vector<uint32_t> pairs;  // Indices into the corpus, by length.
    uint64_t first_slot = 0;
    uint64_t slots = 0;
    uint64_t offset = 0;  // Of this epoch's sample; less than the number of pairs.

    // The place in `pairs` that a slot takes at a given offset.
    [[nodiscard]] size_t place(size_t slot, uint64_t at) const {
      return ((slot - first_slot) * pairs.size() + at) / slots;
    }
  };

  [[nodiscard]] const File& file_of(size_t slot) const;

  const Corpus* corpus_;
  uint64_t key_;
  std::vector<File> files_;  // Those with slots. Empty if every weight is 1.
};

}  // namespace nmt
