#include "nmt/document/assembly.h"

#include <fmt/format.h>

#include <algorithm>

#include "nmt/io/unicode.h"

namespace nmt {
namespace {

// Shares of a word's attention, on a term.
constexpr double kLeastToReplace = 0.1, kLeastToExtend = 0.5;

// A word or a mark of the output.
struct Piece {
  std::string text;
  bool space_before = false;
  bool is_fixed = false;                    // a part of the prefix, or a term
  std::vector<double> attention;            // by source token
  int first_source = -1, last_source = -1;  // words of the line
  std::vector<const Carried*> inserted;     // before it
};

class Draft {
 public:
  Draft(const Segment& segment, const SegmentOutput& output);

  void place(const Carried& carried) {
    if (is_in_prefix(carried)) return;
    if (carried.place.begin == carried.place.end || !replace(carried))
      pieces[std::max(gap_at(carried.place), first_free_)].inserted.push_back(&carried);
  }

  std::vector<Piece> pieces;  // The last is empty, for what goes at the end.

 private:
  [[nodiscard]] double attention(size_t piece, TextSpan source) const;
  [[nodiscard]] bool is_word(size_t piece) const { return has_letter_or_digit(pieces[piece].text); }
  [[nodiscard]] TextSpan word_span(size_t word) const;
  void align(size_t piece);
  [[nodiscard]] bool is_in_prefix(const Carried& carried) const;
  bool claim_existing(const Carried& term);
  bool replace(const Carried& term);
  [[nodiscard]] size_t gap_at(TextSpan place) const;

  const Segment& segment_;
  const SegmentOutput& output_;
  size_t first_free_ = 0;  // after the prefix
  size_t read_words_ = 0;  // of the segment, which may have been cropped
};

Draft::Draft(const Segment& segment, const SegmentOutput& output)
    : segment_(segment), output_(output) {
  size_t read = 0;
  for (const TextSpan token : output.source_tokens) read = std::max(read, token.end);
  read_words_ = std::ranges::lower_bound(segment.words, read, {}, &Segment::Word::begin) -
                segment.words.begin();
  size_t end = 0;
  for (const TextSpan span : words_and_marks(output.text)) {
    Piece& piece = pieces.emplace_back(
        Piece{std::string(span.in(output.text)), span.begin > end, span.begin < output.prefix});
    end = span.end;
    first_free_ += piece.is_fixed ? 1 : 0;
    const size_t given = piece.is_fixed ? std::min(output.prefix, span.end) - span.begin : 0;
    if (segment.casing == Casing::kUpper)
      piece.text = piece.text.substr(0, given) + in_capitals(piece.text.substr(given));
    piece.attention.resize(output.source_tokens.size());
    const auto tokens =
        std::ranges::count_if(output.tokens, [&](TextSpan token) { return token.overlaps(span); });
    for (size_t t = 0; t < output.tokens.size(); ++t) {
      for (size_t s = 0; output.tokens[t].overlaps(span) && s < piece.attention.size(); ++s)
        piece.attention[s] += output.attention[t][s] / static_cast<double>(tokens);
    }
    align(pieces.size() - 1);
  }
  const auto first = std::ranges::find_if(pieces, has_letter_or_digit, &Piece::text);
  if (segment.casing == Casing::kFirst && first != pieces.end() && !first->is_fixed)
    first->text = capitalized(first->text);
  pieces.emplace_back();
}

double Draft::attention(size_t piece, TextSpan source) const {
  double sum = 0;
  for (size_t s = 0; s < pieces[piece].attention.size(); ++s)
    sum += output_.source_tokens[s].overlaps(source) ? pieces[piece].attention[s] : 0;
  return sum;
}

TextSpan Draft::word_span(size_t word) const {
  const auto& words = segment_.words;
  return {words[word].begin,
          word + 1 < words.size() ? words[word + 1].begin : segment_.text.size()};
}

// A word is never aligned with a mark, which is where attention rests when it has nothing to find.
void Draft::align(size_t piece) {
  std::pair best(false, 0.0);
  for (size_t word = 0; word < read_words_; ++word) {
    const std::pair rank(has_letter_or_digit(word_span(word).in(segment_.text)) == is_word(piece),
                         attention(piece, word_span(word)));
    if (rank <= best) continue;
    best = rank;
    pieces[piece].first_source = pieces[piece].last_source = segment_.words[word].index;
  }
}

// What the user has written there stands, even against the glossary.
bool Draft::is_in_prefix(const Carried& carried) const {
  if (output_.prefix == 0) return false;
  if (output_.is_given ||
      std::string_view(output_.text).substr(0, output_.prefix).find(carried.text) !=
          std::string::npos)
    return true;
  size_t best = 0;
  for (size_t i = 0; i < pieces.size(); ++i)
    best = is_word(i) && attention(i, carried.place) > attention(best, carried.place) ? i : best;
  return carried.place.begin < carried.place.end && best < first_free_;
}

// The model may have used the term by itself.
bool Draft::claim_existing(const Carried& term) {
  for (size_t first = 0; first < pieces.size(); ++first) {
    std::string text;
    for (size_t last = first; last < pieces.size() && text.size() < term.text.size(); ++last) {
      if (pieces[last].is_fixed && last >= first_free_) break;
      (text += last > first && pieces[last].space_before ? " " : "") += pieces[last].text;
      const bool starts_sentence = first == 0 && text == capitalized(term.text);
      if (text != term.text && !starts_sentence) continue;
      for (size_t i = first; i <= last; ++i) pieces[i].is_fixed = true;
      return true;
    }
  }
  return false;
}

bool Draft::replace(const Carried& term) {
  if (claim_existing(term)) return true;
  const auto share = [&](size_t i) {
    return pieces[i].is_fixed || !is_word(i) ? 0 : attention(i, term.place);
  };
  size_t first = 0;
  for (size_t i = 0; i < pieces.size(); ++i) first = share(i) > share(first) ? i : first;
  if (share(first) < kLeastToReplace) return false;
  // A term of one word seldom becomes several, unless hyphens join them.
  int more = term.last_word - term.first_word;
  const auto is_hyphen = [&](size_t i) {
    return pieces[i].text == "-" && !pieces[i].space_before && !pieces[i + 1].space_before;
  };
  size_t last = first;
  for (;;) {
    if (last + 3 < pieces.size() && is_hyphen(last + 1) && share(last + 2) > kLeastToExtend) {
      last += 2;
    } else if (first >= 2 && is_hyphen(first - 1) && share(first - 2) > kLeastToExtend) {
      first -= 2;
    } else if (share(last + 1) > kLeastToExtend && (!pieces[last + 1].space_before || more-- > 0)) {
      ++last;
    } else if (first > 0 && share(first - 1) > kLeastToExtend &&
               (!pieces[first].space_before || more-- > 0)) {
      --first;
    } else {
      break;
    }
  }
  for (size_t i = first; i <= last; ++i) {
    pieces[i].text = i == first ? term.text : "";
    pieces[i].is_fixed = true;
    pieces[i].first_source = term.first_word;
    pieces[i].last_source = term.last_word;
  }
  return true;
}

// The piece before which something from that place of the source belongs.
size_t Draft::gap_at(TextSpan place) const {
  std::optional<TextSpan> before;
  std::optional<TextSpan> after;
  for (size_t word = 0; word < read_words_ && !after; ++word) {
    const TextSpan span = word_span(word);
    if (has_letter_or_digit(span.in(segment_.text)))
      (span.begin < place.begin ? before : after) = span;
  }
  size_t gap = pieces.size() - 1;
  if (!before) return 0;
  if (!after) {
    while (place.begin < segment_.text.size() && gap > 0 && !is_word(gap - 1)) --gap;
    return gap;
  }
  // It likelier modifies what follows it than what came before.
  double best = 0;
  for (size_t i = 0; i + 1 < pieces.size(); ++i) {
    const std::u32string start = characters_of(pieces[i].text.substr(0, 4));
    if (start.empty() || (i > 0 && !pieces[i].space_before && !is_unspaced(start[0]))) continue;
    const double fit = 2 * attention(i, *after) +
                       (i > 0 ? attention(i - 1, *before) - attention(i - 1, *after) : 0);
    if (fit <= best) continue;
    best = fit;
    gap = i;
  }
  return gap;
}

bool ends_unspaced(std::string_view text) {
  const std::u32string end =
      characters_of(text.substr(text.size() - std::min<size_t>(text.size(), 4)));
  return !end.empty() && is_unspaced(end.back());
}

}  // namespace

void OutputLine::add(const Segment& segment, const SegmentOutput& output) {
  bool is_first = true;
  const auto write = [&](std::string_view text, bool space_before, int first_source,
                         int last_source) {
    if (text.empty()) return;
    if (std::exchange(is_first, false))
      space_before = segment.space_before && !ends_unspaced(text_);
    append(text, space_before, first_source, last_source);
  };
  if (!aligns_ && segment.carried.empty() && segment.casing == Casing::kOther)
    return write(output.text, false, -1, -1);

  Draft draft(segment, output);
  for (const Carried& carried : segment.carried) draft.place(carried);
  bool after_word = false;  // Carried text never runs into another word.
  for (const Piece& piece : draft.pieces) {
    for (const Carried* carried : piece.inserted) {
      write(carried->text,
            carried->space_before || (after_word && has_letter_or_digit(carried->text)) ||
                piece.space_before,
            carried->first_word, carried->last_word);
      after_word = has_letter_or_digit(carried->text);
    }
    const bool is_word = has_letter_or_digit(piece.text);
    write(piece.text, piece.space_before || (!piece.inserted.empty() && is_word),
          piece.first_source, piece.last_source);
    if (!piece.text.empty()) after_word = is_word;
  }
}

void OutputLine::append(std::string_view text, bool space_before, int first_source,
                        int last_source) {
  if (space_before && !text_.empty()) {
    text_ += ' ';
    in_word_ = false;
  }
  text_ += text;
  if (!aligns_) return;
  for (const char32_t character : characters_of(text)) {
    if (is_space(character)) {
      in_word_ = false;
      first_source = std::min(first_source + 1, last_source);
      continue;
    }
    if (!std::exchange(in_word_, true)) {
      ++words_;
      word_is_aligned_ = false;
    }
    if (first_source >= 0 && !std::exchange(word_is_aligned_, true))
      alignment_ += fmt::format("{}{}-{}", alignment_.empty() ? "" : " ", first_source, words_ - 1);
  }
}

}  // namespace nmt
