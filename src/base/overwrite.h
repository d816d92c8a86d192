// Telling a file that the program wrote earlier, and may replace, from anything else.
#pragma once

#include <initializer_list>

#include "src/base/files.h"

namespace nmt {

// Whether it is a regular file, not empty, whose first 4 KiB hold none of these signatures.
bool is_foreign_file(const Path& path, std::initializer_list<std::string_view> signatures);

// By any spelling or link, and even if they do not exist yet.
bool is_same_path(const Path& a, const Path& b);

}  // namespace nmt
