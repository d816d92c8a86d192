// One function for each operation. Each returns when its work is done.
#pragma once

#include "src/cpu/packed_weights.h"
#include "src/ops/operation.h"

namespace nmt::cpu {

void run(const Matmul& op);
void run(const ColumnSums& op);
void run(const SumRowGroups& op);
void run(const SumSquares& op);
void run(const AttentionForward& op);
void run(const AttentionBackward& op);
void run(const SoftmaxStatistics& op);
void run(const CrossEntropy& op);
void run(const TopK& op, PackedWeights& packed);
void run(const ExtendBeams& op);
void run(const Sample& op);
void run(const Copy& op);

// Runs any operation but a Collective.
void dispatch(const Operation& operation, PackedWeights& packed);

}  // namespace nmt::cpu
