// Tells a table's header from its first pair.
#pragma once

#include <optional>
#include <span>

#include "nmt/io/rows.h"

namespace nmt {

// The column whose name is `name`, or else differs only in case, from 1. Throws InputError, without
// the place, if there are two.
std::optional<int> column_named(const Row& header, std::string_view name);

// Those whose names give the direction, such as "src" and "tgt".
std::optional<Columns> usual_columns(const Row& header);

// Whether the row holds names of columns, by its words or by how the rows below it differ.
bool looks_like_header(const Row& row, std::span<const Row> below);

bool is_numeric(std::string_view cell);

}  // namespace nmt
