#include "nmt/data/set_names.h"

#include <fmt/format.h>

#include <set>

#include "nmt/io/unicode.h"

namespace nmt {
namespace {

// Without the folder, or an extension that only says how it is compressed.
Path plain_name(const Path& path) {
  const std::set<Path> compressed = {".gz", ".xz", ".zst", ".bz2"};
  return compressed.contains(path.extension()) ? path.stem() : path.filename();
}

Path folder_name(const Path& path) {
  return std::filesystem::absolute(path).lexically_normal().parent_path().filename();
}

}  // namespace

std::vector<std::string> set_names(const CorpusFiles& files) {
  const std::vector<Path>& single = files.two_sided();
  const std::vector<Path>& sources = single.empty() ? files.source : single;
  const std::vector<Path>& targets = single.empty() ? files.target : single;
  const auto stem = [&](size_t i) { return plain_name(sources[i]).stem().string(); };
  const std::function<std::string(size_t)> namings[] = {
      stem,
      [&](size_t i) { return (folder_name(sources[i]) / stem(i)).string(); },
      [&](size_t i) { return plain_name(sources[i]).string(); },
      [&](size_t i) { return plain_name(targets[i]).string(); },
      [&](size_t i) { return fmt::format("{}-{}", stem(i), i + 1); },
  };
  std::vector<std::string> names(sources.size());
  for (const auto& naming : namings) {
    // A path can hold any bytes, but JSON and TensorBoard need UTF-8.
    for (size_t i = 0; i < names.size(); ++i) names[i] = normalize(naming(i), Normalization::kNone);
    if (std::set(names.begin(), names.end()).size() == names.size()) break;
  }
  return names;
}

}  // namespace nmt
