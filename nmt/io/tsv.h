// Reads pairs from columns with tabs between them.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string_view>

#include "nmt/io/line_reader.h"
#include "nmt/io/quoting.h"

namespace nmt {

using PairVisitor = std::function<void(std::string_view source, std::string_view target)>;
using TsvColumns = std::array<int, 2>;  // The source's and the target's, from 1.

struct TsvOptions {
  std::optional<TsvColumns> columns;  // Without them, a third column must be a known one.
  bool quoted = false;                // Remove a spreadsheet's quoting.
  std::string_view role;              // "train" or "valid", for messages
};

// A blank line is a blank pair. Returns what the fields show, unless they were taken as quoted.
QuotingEvidence read_tsv(LineReader& reader, const TsvOptions& options, const PairVisitor& visit);

}  // namespace nmt
