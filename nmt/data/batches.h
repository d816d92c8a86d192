// Batches of pairs of similar length.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "nmt/data/corpus.h"
#include "nmt/data/mixture.h"
#include "nmt/text/ids.h"
#include "nmt/types.h"

namespace nmt {

// Tokens are sentences x the longest side; a pair that exceeds `size` tokens is a batch by itself.
struct BatchSize {
  BatchType type = BatchType::kSentences;
  int size = 64;
};

// Lengths include </s>.
struct BatchShape {
  int sentences = 0;
  int source_length = 0;
  int target_length = 0;

  bool operator==(const BatchShape&) const = default;
};

// Where the next batch comes from. Both count from 0.
struct DataPosition {
  int64_t epoch = 0;
  int64_t index = 0;

  bool operator==(const DataPosition&) const = default;
};

// A batch is a function of the corpus, its weights, the size, the seed and the position.
//
// The shuffled corpus is divided into pools of 100 batches, and each pool is sorted by length and
// cut. That fixes the batches' shapes for the whole run, so their number and their memory are known
// at the start. Each epoch shuffles the pairs of equal lengths, and the order of the batches.
class Batcher {
 public:
  // `corpus` must outlive the batcher. `weights` has one number for each of its files, or none.
  Batcher(const Corpus& corpus, BatchSize size, uint64_t seed,
          std::span<const double> weights = {});

  [[nodiscard]] const Mixture& mixture() const { return mixture_; }

  // The same in every epoch.
  [[nodiscard]] int64_t batches_per_epoch() const { return std::ssize(starts_) - 1; }

  // Returns the batch at `position` and advances it; an epoch's last batch leaves {epoch + 1, 0}.
  // An index beyond the epoch, left by a smaller batch size, starts the next epoch.
  Batch next(DataPosition& position);

  // Every batch is no larger in any dimension than one of these. There is one for sentence batches
  // and a few for token batches.
  [[nodiscard]] std::vector<BatchShape> worst_shapes() const;

 private:
  // All the slots that have the same two lengths.
  struct Group {
    PairLengths lengths;
    std::vector<uint32_t> slots;  // Of the mixture, in this epoch's order.
  };

  [[nodiscard]] size_t group_of(uint32_t rank) const;
  void shuffle_epoch(int64_t epoch);

  Mixture mixture_;
  BatchSize size_;
  uint64_t key_;
  std::vector<Group> groups_;          // By length. A rank indexes their concatenated slots.
  std::vector<uint32_t> first_ranks_;  // Of each group.
  std::vector<uint32_t> ranks_;        // In batch order.
  std::vector<uint32_t> starts_;       // Of each batch in `ranks_`, and the end of the last.
  std::map<int, BatchShape> largest_;  // For each number of sentences.
  int64_t epoch_ = -1;
  std::vector<uint32_t> batch_order_;
};

// Batches for validation and scoring, shortest first, as indices into `pairs`.
std::vector<std::vector<size_t>> group_by_length(std::span<const SentencePair> pairs,
                                                 BatchSize size);

}  // namespace nmt
