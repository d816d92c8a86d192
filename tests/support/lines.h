#pragma once

#include <string>
#include <vector>

#include "nmt/io/line_reader.h"

namespace nmt {

inline std::vector<std::string> read_lines(const Path& path, const std::string& encoding = {}) {
  LineReader reader(path, {.encoding = encoding});
  std::vector<std::string> lines;
  for (std::string line; reader.next(line);) lines.push_back(line);
  return lines;
}

}  // namespace nmt
