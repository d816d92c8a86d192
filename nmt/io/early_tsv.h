// TSV as runs of checkpoint formats 1 and 2 read it. Such a run goes on only with the same pairs.
#pragma once

#include "nmt/io/table.h"

namespace nmt {

// A row that those releases refused is a blank pair; the corpus's checksum finds any change.
void read_early_tsv(const TableText& text, const Columns& columns, const PairVisitor& visit);

}  // namespace nmt
