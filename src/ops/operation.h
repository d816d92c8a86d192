// Everything that a device can be asked to do.
#pragma once

#include <variant>

#include "src/ops/attention.h"
#include "src/ops/elementwise.h"
#include "src/ops/linear.h"
#include "src/ops/lstm.h"
#include "src/ops/softmax.h"
#include "src/ops/transfer.h"
#include "src/ops/update.h"

namespace nmt {

using Operation = std::variant<
    // Element-wise: a back end needs one loop for all of these.
    Zero, Uniform, Add, Narrow, Widen, BiasTanh, TanhBackward, Dropout, GatherRows, AddToRows,
    SumRowGroups, SoftmaxLosses, SoftmaxGradient, LabelStatistics, LabelGradient, SgdUpdate,
    AdamUpdate,
    // Unrolled into products and element-wise cells.
    LstmForward, LstmBackward,
    // Written for each back end.
    Matmul, AddColumnSums, SumSquares, AttentionForward, AttentionBackward, SoftmaxStatistics, TopK,
    Upload, Download, Copy, Collective,
    // Only for a device that has an LstmLibrary.
    LibraryLstm>;

// Throws if the shapes of the operation's tensors do not fit together, or ids are not integers.
void check_shapes(const Operation& operation);

}  // namespace nmt
