#pragma once

#include "src/program/program.h"

namespace nmt {

// A hash of every field of every operation, but not of the values that are uploaded. Programs with
// the same one have the same schedule and, on GPUs in the same workspaces, make the same calls.
uint64_t fingerprint(const Program& program);

}  // namespace nmt
