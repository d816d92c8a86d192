// Everything that a device can be asked to do.
#pragma once

#include <variant>

#include "src/ops/attention.h"
#include "src/ops/dropout.h"
#include "src/ops/elementwise.h"
#include "src/ops/gru.h"
#include "src/ops/linear.h"
#include "src/ops/lstm.h"
#include "src/ops/norm.h"
#include "src/ops/search.h"
#include "src/ops/softmax.h"
#include "src/ops/transfer.h"
#include "src/ops/update.h"

namespace nmt {

using AnyCell = std::variant<Lstm, Gru>;

using OperationVariant = std::variant<
    // Element-wise: a back end needs one loop for all of these.
    Zero, Uniform, Add, Accumulate, GatherRows, AddToRows, Dropout, TanhDropout,
    TanhDropoutBackward, SoftmaxLosses, SoftmaxGradient, AddProbabilities, LabelStatistics,
    LabelGradient, SgdUpdate, AdamUpdate,
    // Row-wise: and one for these.
    RmsNorm, RmsNormBackward,
    // Unrolled into products and element-wise cells.
    RecurrenceForward<Lstm>, RecurrenceBackward<Lstm>, Paired<RecurrenceForward<Lstm>>,
    Paired<RecurrenceBackward<Lstm>>, RecurrenceForward<Gru>, RecurrenceBackward<Gru>,
    Paired<RecurrenceForward<Gru>>, Paired<RecurrenceBackward<Gru>>,
    // Written for each back end.
    Matmul, ColumnSums, SumRowGroups, SumSquares, AttentionForward, AttentionBackward,
    SoftmaxStatistics, CrossEntropy, TopK, ExtendBeams, Sample, Upload, Download, Copy, Collective,
    // Only for a CPU.
    PackWeight,
    // Only for a device that has an LstmLibrary.
    LibraryLstm>;

// A struct, so that it can be declared without this header.
struct Operation : OperationVariant {
  using OperationVariant::OperationVariant;
};

// Throws if the shapes or types of the operation's tensors do not fit together.
void check_shapes(const Operation& operation);

}  // namespace nmt
