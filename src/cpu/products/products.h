// Matrix products, by their type and the layout of their right factor.
#pragma once

#include "src/cpu/products/bf16.h"
#include "src/ops/transfer.h"

namespace nmt::cpu {

void run(const Matmul& op, ThreadPool& pool);

int64_t packed_bytes(WeightLayout layout, int64_t rows, int64_t cols);
void run(const PackWeight& op, ThreadPool& pool);

// Runs `count` products of one shape and one right factor. If that is plain, the first packs it in
// scratch memory, since oneDNN would do so in every call.
class RepeatedProduct {
 public:
  RepeatedProduct(int64_t count, ThreadPool& pool) : count_(count), pool_(pool) {}

  void run(const Matmul& op);

 private:
  int64_t count_;
  ThreadPool& pool_;
  Scratch scratch_{pool_.arena()};
  float* fp32_ = nullptr;
  std::vector<Bf16Product> bf16_;  // by part
};

}  // namespace nmt::cpu
