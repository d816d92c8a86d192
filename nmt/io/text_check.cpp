#include "nmt/io/text_check.h"

#include <algorithm>

#include "nmt/io/unicode.h"
#include "src/base/log.h"

namespace nmt {
namespace {

constexpr int kSample = 1000;

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// The whole line is one element, or one tag that cannot be a token such as <unk>.
bool is_markup(std::string_view line) {
  return line.starts_with('<') && line.ends_with('>') && (has(line, "</") || has(line, "=\"")) &&
         !line.starts_with("<s>");
}

bool is_record(std::string_view line) {
  if (line.ends_with(',')) line.remove_suffix(1);
  const bool bracketed =
      (line.starts_with('{') && line.ends_with('}')) ||
      ((line.starts_with("[\"") || line.starts_with("[{")) && line.ends_with(']'));
  return (bracketed && has(line, "\"")) || (line.starts_with('"') && has(line, "\": "));
}

bool is_escaped(std::string_view line) {
  const std::array escapes = {"&apos;", "&quot;", "&amp;", "&lt;", "&gt;", "&#", " @-@ "};
  return std::ranges::any_of(escapes, [&](const char* escape) { return has(line, escape); });
}

struct ArtifactInfo {
  bool (*test)(std::string_view line);
  int least;     // sentences
  double share;  // of the sample
  const char* finding;
};

// In the order of Artifact. Markup is rare even where it matters: a few lines head each talk or
// article.
constexpr std::array<ArtifactInfo, static_cast<size_t>(Artifact::kCount)> kArtifacts = {{
    {is_markup, 3, 0.02, "are markup, which is taken for text; remove the tags"},
    {is_record, 1, 0.5,
     "look like JSON, which is taken for text; to read a field of it, give --source-field or "
     "--target-field"},
    {[](std::string_view line) { return has(line, "\t"); }, 2, 0.9,
     "have columns, which are taken for one sentence; choose one with --tsv-columns, or train "
     "with --train-tsv"},
    {[](std::string_view line) { return line.starts_with(kPieceMarker) || has(line, " \u2581"); },
     1, 0.8,
     "are already split by SentencePiece; give the raw text, or train on the pieces with "
     "--tokenizer whitespace"},
    {[](std::string_view line) { return has(line, "@@ "); }, 2, 0.1,
     "are already split by BPE; give the raw text, or train on the pieces with --tokenizer "
     "whitespace --bpe-marker @@"},
    {[](std::string_view line) { return has(line, " ##") && !has(line, "###"); }, 2, 0.2,
     "are already split by WordPiece, whose ## is taken for text; give the raw text"},
    {[](std::string_view line) { return has(line, "\uffed"); }, 2, 0.2,
     "are already split by OpenNMT's tokenizer, whose joiner is taken for text; detokenise them"},
    {[](std::string_view line) { return line.starts_with('"') && line.ends_with('"'); }, 3, 0.9,
     "are in quotes, as JSON and CSV put them, which are taken for text; save them without"},
    {[](std::string_view line) { return has(line, " ||| "); }, 2, 0.9,
     "have fields between |||, as n-best lists and aligners' input do; keep only the sentence"},
    {is_escaped, 2, 0.05,
     "have escapes such as &quot; or @-@, which are taken for text; undo them, as Moses' "
     "detokenizer.perl does, unless all your text has them"},
}};

// The share of the lines whose last mark stands apart.
double tokenized_share(std::span<const std::string> lines) {
  const auto count = std::ranges::count_if(lines, [](std::string_view line) {
    line = trim(line);
    return line.ends_with(" .") || has(line, " , ");
  });
  return static_cast<double>(count) / static_cast<double>(std::max<size_t>(lines.size(), 1));
}

}  // namespace

TextCheck::TextCheck(std::span<const std::string> sentences) {
  for (const std::string& sentence : sentences) add(sentence);
}

void TextCheck::add(std::string_view sentence) {
  if (sentences_ == kSample || is_blank(sentence)) return;
  ++sentences_;
  for (size_t i = 0; i < kArtifacts.size(); ++i)
    counts_[i] += kArtifacts[i].test(trim(sentence)) ? 1 : 0;
}

bool TextCheck::shows(Artifact artifact) const {
  const auto i = static_cast<size_t>(artifact);
  return counts_[i] >= kArtifacts[i].least && counts_[i] >= kArtifacts[i].share * sentences_;
}

void TextCheck::report(std::string_view name, Artifacts& known) const {
  for (size_t i = 0; i < kArtifacts.size(); ++i) {
    const auto artifact = static_cast<Artifact>(i);
    if (shows(artifact) && known.insert(artifact).second)
      warn("{}: {} of the first {} sentences {}", name, counts_[i], sentences_,
           kArtifacts[i].finding);
  }
}

void compare_tokenizing(std::string_view hypotheses_name, std::span<const std::string> hypotheses,
                        std::string_view references_name, std::span<const std::string> references) {
  const double gap = tokenized_share(hypotheses) - tokenized_share(references);
  const int escaped = static_cast<int>(TextCheck(hypotheses).shows(Artifact::kEscapes)) -
                      static_cast<int>(std::ranges::any_of(references, is_escaped));
  if (gap > 0.5 || escaped > 0) {
    warn("{} is tokenised or escaped, and {} is not, which lowers the scores; detokenise it",
         hypotheses_name, references_name);
  } else if (gap < -0.5) {
    warn("{} is tokenised, and {} is not, which lowers the scores; give the raw references",
         references_name, hypotheses_name);
  }
}

}  // namespace nmt
