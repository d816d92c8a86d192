#include "nmt/document/preparation.h"

#include <algorithm>

#include "nmt/document/division.h"
#include "nmt/text/characters.h"

namespace nmt {

// A word, a mark or a literal.
struct Preparer::Unit {
  std::string_view written;  // in the line
  std::string read;          // by the model
  int word = 0;
  bool space_before = false;
  bool carried = false;                      // The model does not read it.
  const std::string* translation = nullptr;  // of the glossary's term that it is part of
  bool starts_term = false;
};

namespace {

constexpr size_t kLongestTag = 32;  // bytes
constexpr size_t kMostUnitsInTerm = 32;

bool is_stop(std::string_view mark) {
  return mark.size() == 1 && mark.find_first_of(".,!?;:") == 0;
}

template <class Unit>
std::string_view written_text(std::span<Unit> units) {
  return {units.front().written.begin(), units.back().written.end()};
}

// The longest that starts at each place.
template <class Unit>
void mark_terms(std::span<Unit> units, const Glossary& glossary) {
  for (size_t first = 0; first < units.size();) {
    size_t count = 1;
    const std::string* translation = nullptr;
    for (size_t n = 1; n <= kMostUnitsInTerm && first + n <= units.size(); ++n) {
      const std::string_view text = written_text(units.subspan(first, n));
      if (!glossary.may_continue(text)) break;
      if (is_blank(units[first + n - 1].written)) continue;
      if (const std::string* found = glossary.find(text)) {
        translation = found;
        count = n;
      }
    }
    units[first].starts_term = translation != nullptr;
    for (; count > 0; --count) units[first++].translation = translation;
  }
}

// Brackets, quotes and hyphens go with what they touch, as do the marks between two carried words.
template <class Unit>
void carry_neighbours(std::span<Unit> units) {
  const auto is_mark = [](const Unit& unit) {
    return !has_letter_or_digit(unit.written) && !unit.translation;
  };
  const auto clings = [&](const Unit& unit) {
    return is_mark(unit) && !is_stop(unit.written) && !ends_as_sentence(unit.written);
  };
  // An amount and its sign are one.
  for (size_t i = 1; i < units.size(); ++i) {
    const auto is_number = [](const Unit& unit) {
      return has_letter_or_digit(unit.written) && !has_letter(unit.written);
    };
    Unit& before = units[i - 1];
    if (!units[i].space_before &&
        ((before.carried && is_number(units[i])) || (units[i].carried && is_number(before))))
      before.carried = units[i].carried = true;
  }
  for (size_t i = 1; i < units.size(); ++i) {
    const bool between = i + 1 < units.size() && units[i + 1].carried && is_mark(units[i]);
    const bool closes =
        !units[i].space_before && clings(units[i]) &&
        (i + 1 == units.size() || units[i + 1].space_before || is_mark(units[i + 1]));
    units[i].carried |=
        units[i - 1].carried &&
        (between || (closes && units[i].written != "\"" && units[i].written != ")"));
  }
  // Brackets and quotes stay in pairs.
  for (size_t first = 0, end = 0; first < units.size(); first = end + 1) {
    for (end = first; end < units.size() && units[end].carried;) ++end;
    if (end == first) continue;
    const std::string_view text = written_text(units.subspan(first, end - first));
    const auto open = std::ranges::count(text, '(') - std::ranges::count(text, ')');
    const bool before = first > 0 && clings(units[first - 1]) && !units[first].space_before;
    const bool after = end < units.size() && clings(units[end]) && !units[end].space_before;
    if (before && (after || open < 0)) units[first - 1].carried = true;
    if (after && (before || open > 0)) units[end].carried = true;
  }
}

// As in "1)", "b)" and "-", before an item of a list.
template <class Unit>
void carry_list_marker(std::span<Unit> sentence) {
  const auto end = std::find_if(sentence.begin() + 1, sentence.end(),
                                [](const Unit& unit) { return unit.space_before; });
  if (end == sentence.end()) return;
  const std::span<Unit> first(sentence.begin(), end);
  const std::string_view word = written_text(first);
  if (word.find_first_not_of("-*#>") != word.npos && !(word.ends_with(')') && word.size() <= 4))
    return;
  for (Unit& unit : first) unit.carried = true;
}

bool has_tags(const Tokenizer& tokenizer) {
  if (tokenizer.settings().source.kind != TokenizerKind::kChar) return false;
  for (int32_t id = 0; id < tokenizer.size(Side::kSource); ++id) {
    if (is_tag(tokenizer.token(Side::kSource, id))) return true;
  }
  return false;
}

}  // namespace

Preparer::Preparer(const Tokenizer& tokenizer, SourceProfile profile)
    : tokenizer_(tokenizer),
      profile_(std::move(profile)),
      speller_(tokenizer, profile_),
      is_split_(!tokenizer.marker(Side::kSource).empty()),
      is_tokenized_(profile_.kind != SourceKind::kWords && !is_split_ && speller_.is_tokenized()),
      keeps_case_(profile_.has_capitals || is_split_ || has_tags(tokenizer)) {}

// As multilingual models are told the target's language.
bool Preparer::is_language_tag(std::string_view word) const {
  const auto is_between = [&](const char* open, const char* close) {
    return word.starts_with(open) && word.ends_with(close);
  };
  return word.size() > 3 && word.size() <= kLongestTag &&
         (is_between("<", ">") || is_between("__", "__") || is_between(">>", "<<")) &&
         (speller_.is_token(word) ||
          (speller_.respelled(word) == word && (word[0] != '<' || word[1] == '2')));
}

std::vector<Preparer::Unit> Preparer::units_of(std::string_view line,
                                               std::span<const size_t> starts, bool carries) const {
  std::vector<Literal> literals;
  if (carries && profile_.kind != SourceKind::kWords && !is_split_) literals = find_literals(line);
  std::erase_if(literals, [&](const Literal& literal) {
    return literal.is_number && (!profile_.copies_numbers || speller_.is_token(literal.in(line)));
  });
  std::vector<Unit> units;
  auto literal = literals.begin();
  int word = 0;
  size_t end = 0;
  size_t end_of_tag = 0;
  bool after_space = false;     // of any width
  std::vector<TextSpan> spans;  // None reaches into the next sentence.
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    for (const TextSpan span : words_and_marks(TextSpan{starts[i], starts[i + 1]}.in(line)))
      spans.push_back({starts[i] + span.begin, starts[i] + span.end});
  }
  for (const TextSpan span : spans) {
    while (literal != literals.end() && literal->end <= span.begin) ++literal;
    const bool is_literal = literal != literals.end() && literal->overlaps(span);
    const bool space_before = span.begin > end;
    if (space_before || units.empty()) {
      const std::string_view whole =
          line.substr(span.begin, line.find(' ', span.begin) - span.begin);
      if (is_language_tag(whole)) end_of_tag = span.begin + whole.size();
    }
    end = span.end;
    const bool blank = is_blank(span.in(line));
    word += (space_before || after_space) && !blank && !units.empty() ? 1 : 0;
    after_space = blank;
    const bool goes_on = span.end <= end_of_tag || (is_literal && literal->begin < span.begin);
    if (goes_on && !space_before && !units.empty()) {
      units.back().written = {units.back().written.begin(), line.begin() + span.end};
    } else {
      units.push_back({.written = span.in(line),
                       .word = word,
                       .space_before = space_before,
                       .carried = is_literal && span.end > end_of_tag});
    }
  }
  return units;
}

// Returns the casing that the model cannot see afterwards.
Casing Preparer::recase(std::span<Unit> sentence) const {
  std::string text;
  for (Unit& unit : sentence) {
    unit.read = unit.written;
    if (!unit.carried && !is_language_tag(unit.written) &&
        speller_.respelled(lower_case(unit.written)))
      (text += unit.space_before ? " " : "") += unit.written;
  }
  const Casing casing = casing_of(text);
  if (keeps_case_) return Casing::kOther;
  bool starts_sentence = profile_.kind != SourceKind::kWords;
  for (Unit& unit : sentence) {
    if (ends_as_sentence(unit.written)) starts_sentence = profile_.kind != SourceKind::kWords;
    if (unit.carried || !has_letter(unit.written) || is_language_tag(unit.written)) continue;
    // A common word may be in capitals for emphasis.
    const bool stressed = profile_.kind != SourceKind::kWords && unit.written.size() > 2 &&
                          casing_of(unit.written) == Casing::kUpper &&
                          speller_.is_token(lower_case(unit.written)) &&
                          !speller_.is_token(unit.written);
    if (casing == Casing::kUpper || casing == Casing::kTitle || stressed) {
      const std::string plain = speller_.respelled(lower_case(unit.written)).value_or("");
      const bool same = plain == lower_case(unit.written);
      if (!plain.empty())
        unit.read = speller_.truecased(same ? unit.written : plain, starts_sentence);
    }
    starts_sentence = false;
  }
  return casing;
}

void Preparer::spell(std::span<Unit> sentence, bool carries) const {
  for (Unit& unit : sentence) {
    if (unit.carried || is_language_tag(unit.written)) continue;
    if (std::optional<std::string> known = speller_.respelled(unit.read)) {
      unit.read = std::move(*known);
    } else if (carries && (profile_.kind != SourceKind::kWords || has_emoji(unit.written))) {
      unit.carried = true;
    } else if (!is_split_ && tokenizer_.settings().source.kind != TokenizerKind::kWhitespace) {
      unit.read = speller_.approximated(unit.read);
    }
  }
  if (!carries) return;
  const bool of_words = profile_.kind == SourceKind::kWords;
  if (!of_words && !is_split_) carry_list_marker(sentence);
  carry_neighbours(sentence);
  // A model makes things up when it is given only marks or numbers, and a term alone needs no
  // model.
  const auto needs_model = [&](const Unit& unit) {
    return !unit.carried && !unit.translation &&
           (of_words || (profile_.copies_numbers ? has_letter : has_letter_or_digit)(unit.read));
  };
  if (std::ranges::none_of(sentence, needs_model)) {
    for (Unit& unit : sentence) unit.carried = true;
  }
}

Segment Preparer::segment_of(std::span<Unit> sentence, bool carries) const {
  const Casing casing = recase(sentence);
  spell(sentence, carries);
  Segment segment;
  bool space = false;  // is due before the next text
  for (size_t first = 0, end = 0; first < sentence.size(); first = end) {
    const Unit& head = sentence[first];
    const auto is_alike = [&](const Unit& unit) {
      return unit.translation == head.translation &&
             (head.translation || (head.carried && unit.carried));
    };
    for (end = first + 1; end < sentence.size() && is_alike(sentence[end]) &&
                          !(head.translation && sentence[end].starts_term);)
      ++end;
    const std::span<Unit> run = sentence.subspan(first, end - first);
    const bool is_last = end == sentence.size();
    const bool is_read = std::ranges::none_of(run, &Unit::carried);
    TextSpan place{segment.text.size(), segment.text.size()};
    for (const Unit& unit : is_read ? run : std::span<Unit>()) {
      const bool detaches = is_tokenized_ && is_stop(unit.read) &&
                            (is_last || (unit.read != "." && sentence[end].space_before));
      space |= unit.space_before || detaches || unit.read == " ";
      if (trim(unit.read).empty()) continue;
      if (std::exchange(space, false) && !segment.text.empty()) segment.text += ' ';
      if (&unit == &head) place.begin = segment.text.size();
      segment.words.push_back({segment.text.size(), unit.word});
      place.end = (segment.text += unit.read).size();
    }
    if (is_read && !head.translation) continue;
    space |=
        !is_read && head.space_before && !is_last && has_letter_or_digit(sentence[end].written);
    segment.carried.push_back({.text = !head.translation          ? std::string(written_text(run))
                                       : casing == Casing::kUpper ? in_capitals(*head.translation)
                                                                  : *head.translation,
                               .place = place,
                               .first_word = head.word,
                               .last_word = run.back().word,
                               .space_before = head.space_before || head.translation});
  }
  // Phonemes and replies do not take the source's case.
  const bool restores = carries && (profile_.kind != SourceKind::kWords ||
                                    tokenizer_.settings().target.kind == TokenizerKind::kChar);
  if (restores && casing == Casing::kUpper) segment.casing = Casing::kUpper;
  if (restores && casing != Casing::kOther && casing != Casing::kUpper &&
      casing_of(segment.text) == Casing::kOther)
    segment.casing = Casing::kFirst;
  return segment;
}

std::vector<Segment> Preparer::prepare(std::string_view line,
                                       const PreparationOptions& options) const {
  const std::string text = normalize(line, Normalization::kNone);
  const bool carries = profile_.kind != SourceKind::kReplies;
  std::vector<size_t> starts =
      options.splits_sentences ? sentence_starts(text, profile_.hints) : std::vector<size_t>{0};
  starts.push_back(text.size());
  std::vector<Unit> units = units_of(text, starts, carries);
  std::span<Unit> rest = units;
  std::string tag;
  if (units.size() > 1 && is_language_tag(units[0].written)) {
    tag = std::string(units[0].written) + ' ';
    rest = rest.subspan(1);
  }
  if (options.glossary) mark_terms(rest, *options.glossary);

  std::vector<Segment> segments;
  for (const size_t end : starts) {
    const auto next = std::ranges::lower_bound(
        rest, text.data() + end, {}, [](const Unit& unit) { return unit.written.data(); });
    // A term may have a stop of its own.
    if (next == rest.begin() || (next != rest.end() && next->translation && !next->starts_term))
      continue;
    Segment segment = segment_of({rest.begin(), next}, carries);
    segment.tag = tag;
    divide(std::move(segment), tokenizer_, options.longest, segments);
    rest = {next, rest.end()};
  }
  return segments;
}

std::string Preparer::respell(std::string_view line) const {
  const std::string text = normalize(line, Normalization::kNone);
  std::vector<Unit> units = units_of(text, std::array{size_t{0}, text.size()}, /*carries=*/false);
  return segment_of(units, /*carries=*/false).text;
}

}  // namespace nmt
