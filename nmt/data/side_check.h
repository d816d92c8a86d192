// Warns of files whose two sides are swapped, or no longer line up.
#pragma once

#include "nmt/data/sample.h"

namespace nmt {

// `validation` may have no files.
void check_sides(const CorpusSample& training, const CorpusSample& validation);

}  // namespace nmt
