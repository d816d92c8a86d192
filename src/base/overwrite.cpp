#include "src/base/overwrite.h"

#include <algorithm>
#include <fstream>

namespace nmt {

namespace fs = std::filesystem;

bool is_foreign_file(const Path& path, std::initializer_list<std::string_view> signatures) {
  std::error_code missing;
  if (!fs::is_regular_file(path, missing) || fs::is_empty(path, missing)) return false;
  std::string start(4096, '\0');
  start.resize(std::ifstream(path).read(start.data(), std::ssize(start)).gcount());
  return std::ranges::none_of(
      signatures, [&](std::string_view signature) { return start.find(signature) != start.npos; });
}

bool is_same_path(const Path& a, const Path& b) {
  std::error_code error;
  if (fs::equivalent(a, b, error)) return true;
  const Path resolved = fs::weakly_canonical(fs::absolute(a) / "", error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(b) / "", error);
}

}  // namespace nmt
