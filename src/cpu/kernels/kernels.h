// One function for each operation. Each returns when its work is done.
#pragma once

#include "src/cpu/threads/thread_pool.h"
#include "src/ops/operation.h"

namespace nmt::cpu {

void run(const ColumnSums& op, ThreadPool& pool);
void run(const SumRowGroups& op, ThreadPool& pool);
void run(const SumSquares& op, ThreadPool& pool);
void run(const AttentionForward& op, ThreadPool& pool);
void run(const AttentionBackward& op, ThreadPool& pool);
void run(const SoftmaxStatistics& op, ThreadPool& pool);
void run(const CrossEntropy& op, ThreadPool& pool);
void run(const TopK& op, ThreadPool& pool);
void run(const ExtendBeams& op, ThreadPool& pool);
void run(const Sample& op, ThreadPool& pool);

// Runs any operation but a Collective.
void dispatch(const Operation& operation, ThreadPool& pool);

}  // namespace nmt::cpu
