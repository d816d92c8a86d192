#include "nmt/decoding/attention_map.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "nmt/io/unicode.h"
#include "src/base/errors.h"
#include "src/base/json.h"
#include "src/base/overwrite.h"

namespace nmt {
namespace {

// In pixels.
constexpr size_t kCell = 20;
constexpr size_t kGap = 6;
constexpr size_t kPerByte = 8;  // of a label
constexpr size_t kWidestLabel = 240;

constexpr float kFaintest = 0.005F;  // Fainter cells would not show.

// Characters that XML cannot hold become U+FFFD.
std::string escaped(std::string_view text) {
  std::string xml;
  while (!text.empty()) {
    const char32_t c = take_character(text);
    if (c == '&' || c == '<' || c == '>') {
      xml += c == '&' ? "&amp;" : c == '<' ? "&lt;" : "&gt;";
    } else {
      append_character(xml, c < ' ' || c == 0xfffe || c == 0xffff ? kBrokenByte : c);
    }
  }
  return xml;
}

size_t room_for(const std::vector<std::string>& labels) {
  size_t longest = 0;
  for (const std::string& label : labels) longest = std::max(longest, label.size());
  return std::min(longest * kPerByte, kWidestLabel) + 2 * kGap;
}

}  // namespace

std::string AttentionMap::json() const {
  std::vector<std::string> rows;
  rows.reserve(weights.size());
  for (const std::vector<float>& row : weights) {
    rows.push_back(fmt::format("[{:.6f}]", fmt::join(row, ",")));
  }
  return fmt::format("{{\"source\":{},\n\"target\":{},\n\"attention\":[\n{}]}}\n", to_text(source),
                     to_text(target), fmt::join(rows, ",\n"));
}

std::string AttentionMap::svg() const {
  const size_t left = room_for(target);
  const size_t top = room_for(source);
  const size_t width = source.size() * kCell;
  const size_t height = target.size() * kCell;
  std::string text = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="monospace" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<rect x="{}" y="{}" width="{}" height="{}" fill="none" stroke="silver"/>
)",
      left + width + kGap, top + height + kGap, left, top, width, height);
  for (size_t s = 0; s < source.size(); ++s) {
    text += fmt::format("<text transform=\"translate({} {}) rotate(-90)\">{}</text>\n",
                        left + (s + 1) * kCell - kGap, top - kGap, escaped(source[s]));
  }
  for (size_t t = 0; t < target.size(); ++t) {
    text += fmt::format("<text x=\"{}\" y=\"{}\" text-anchor=\"end\">{}</text>\n", left - kGap,
                        top + (t + 1) * kCell - kGap, escaped(target[t]));
    for (size_t s = 0; s < source.size(); ++s) {
      if (weights[t][s] < kFaintest) continue;
      text += fmt::format(
          "<rect x=\"{0}\" y=\"{1}\" width=\"{2}\" height=\"{2}\" fill=\"navy\" "
          "fill-opacity=\"{3:.3f}\"><title>{3:.3f}</title></rect>\n",
          left + s * kCell, top + t * kCell, kCell, weights[t][s]);
    }
  }
  return text + "</svg>\n";
}

void AttentionMap::write(const Path& folder, int64_t index) const {
  for (const auto& [extension, text] : {std::pair("json", json()), {"svg", svg()}}) {
    const Path path = folder / fmt::format("{:06}.{}", index, extension);
    if (is_foreign_file(path, {R"({"source":[")", R"("monospace" font-size="13">)"})) {
      throw InputError(
          "--attention-output would overwrite {}, which is no attention map; name another folder",
          path.string());
    }
    // Waiting for the disk at each file would take longer than decoding.
    FileWriter file(path, FileWriter::Mode::kTruncate);
    file.write(text);
    file.flush();
  }
}

}  // namespace nmt
