// What other toolkits call our options. docs/migrating.md has the same table.
#pragma once

#include <optional>
#include <string_view>

namespace nmt {

// Ours for that name of theirs, which is written with dashes.
std::optional<std::string_view> our_name_for(std::string_view name);

}  // namespace nmt
