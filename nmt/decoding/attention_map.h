// Where a model looked while it wrote one output.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace nmt {

struct AttentionMap {
  std::vector<std::string> source;          // tokens, with each </s>
  std::vector<std::string> target;          // the same
  std::vector<std::vector<float>> weights;  // [target, source]; each row sums to 1

  std::string json() const;
  std::string svg() const;  // A heat map, with the source along the top.
  // Writes both, as INDEX.json and INDEX.svg. Throws InputError rather than replace other files.
  void write(const std::filesystem::path& folder, int64_t index) const;
};

}  // namespace nmt
