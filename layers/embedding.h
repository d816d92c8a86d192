// drop(scale * table[ids]), for a table that is sharded by rows. Each distinct id's row travels
// once, and its gradient is summed in a fixed order before it travels back.
#pragma once

#include "layers/dropout.h"
#include "layers/linear.h"

namespace nmt {

struct EmbeddingWeights {
  struct Shard {
    Parameter table;  // [V, E]
    Range ids;
  };

  const char* name = "";
  std::vector<Shard> shards;
  float scale = 1;
};

class EmbeddingLayer {
 public:
  // `ids` is [T * B], with kPadding for a zero vector. The vectors are made on `device`.
  EmbeddingLayer(Program& program, const EmbeddingWeights& weights, const Sequences& sequences,
                 const std::vector<int32_t>& ids, Device& device, DropoutSite dropout = {});

  const Tensor& vectors() const { return vectors_; }  // [T * B, E]
  // The sum to which the vectors' readers give their gradients for a chunk.
  Tensor d_vectors(int chunk) const { return sequences_.chunk_of(d_vectors_, chunk); }

  // After every chunk's backward pass.
  void backward();
  // Instead, for a layer without dropout or scale whose vectors' gradient lies elsewhere, in any
  // type.
  void add_table_gradient(const Tensor& d_vectors);

 private:
  // The distinct ids that one shard holds.
  struct Share {
    int64_t first = 0;          // among all the distinct ids
    std::vector<int32_t> rows;  // in its table: ascending, then any padding

    int64_t size() const { return std::ssize(rows); }
  };

  bool trained() const { return static_cast<bool>(weights_.shards.front().table.gradient); }
  // A table of the rows that the ids need, on `device`, from all the shards.
  Tensor fetch_distinct_rows(Device& device);
  // Memory depends on the batch's shape and not on its ids, so that it can be planned.
  int64_t room_for(const EmbeddingWeights::Shard& shard) const {
    return std::min(sequences_.rows(), shard.ids.size());
  }
  Tensor upload_padded(Device& device, std::vector<int32_t> values, int64_t count, int32_t filler);
  void add_shard_gradient(const EmbeddingWeights::Shard& shard, const std::vector<int32_t>& rows,
                          const Tensor& d_rows);

  Program& program_;
  const EmbeddingWeights& weights_;
  const Sequences& sequences_;
  DropoutSite dropout_;
  int64_t room_ = 0;  // for all the shares
  std::vector<Share> shares_;
  std::vector<int32_t> positions_;  // of the real tokens, by id
  std::vector<int32_t> starts_;     // where each distinct id's positions begin, and the last's end
  Tensor vectors_, d_vectors_;
};

}  // namespace nmt
