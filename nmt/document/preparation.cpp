#include "nmt/document/preparation.h"

#include <algorithm>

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

constexpr size_t kMostBytesInToken = 64;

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
    for (size_t n = 1; first + n <= units.size(); ++n) {
      const std::string_view text = written_text(units.subspan(first, n));
      if (!glossary.may_continue(text)) break;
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
  for (size_t i = 1; i < units.size(); ++i) {
    const bool between = i + 1 < units.size() && units[i + 1].carried && is_mark(units[i]);
    const bool closes =
        !units[i].space_before && clings(units[i]) &&
        (i + 1 == units.size() || units[i + 1].space_before || is_mark(units[i + 1]));
    units[i].carried |=
        units[i - 1].carried &&
        (between || (closes && units[i].written != "\"" && units[i].written != ")"));
  }
  // A pair of them round a carried word would be left empty.
  for (size_t first = 1; first < units.size(); ++first) {
    if (!units[first].carried) continue;
    size_t end = first;
    while (end < units.size() && units[end].carried) ++end;
    if (end < units.size() && clings(units[first - 1]) && clings(units[end]) &&
        !units[first].space_before && !units[end].space_before)
      units[first - 1].carried = units[end].carried = true;
    first = end;
  }
}

// Near the middle: after a clause, or else a word, or else a character. 0 if there is only one.
size_t place_to_divide(std::string_view text) {
  const size_t middle = text.size() / 2;
  const size_t reach = text.size() / 4;
  const std::string_view near = text.substr(middle - reach, 2 * reach);
  for (const std::string_view mark : {". ", "; ", "\u3002", ", ", "\uff0c", "\u3001", " "}) {
    const size_t before = near.rfind(mark, reach);
    const size_t place = before != near.npos ? before : near.find(mark, reach);
    if (place != near.npos) return middle - reach + place + mark.size();
  }
  if (const size_t space = text.rfind(' '); space != text.npos && text.size() < kMostBytesInToken)
    return space + 1;
  size_t place = middle;
  while (place > 0 && (text[place] & 0xc0) == 0x80) --place;
  return place;
}

// Removes the text from `place` on, with all that belongs to it.
Segment cut_off(Segment& segment, size_t place) {
  Segment rest{.tag = segment.tag,
               .text = segment.text.substr(place),
               .casing = segment.casing == Casing::kUpper ? Casing::kUpper : Casing::kOther,
               .space_before =
                   segment.text[place - 1] == ' ' || !is_ascii(segment.text.substr(place - 1, 1))};
  segment.text = trim(std::string_view(segment.text).substr(0, place));
  const auto word = std::ranges::upper_bound(segment.words, place, {}, &Segment::Word::begin);
  rest.words = {{0, word[-1].index}};
  for (auto next = word; next != segment.words.end(); ++next)
    rest.words.push_back({next->begin - place, next->index});
  segment.words.erase(word[-1].begin == place ? word - 1 : word, segment.words.end());
  const auto carried = std::ranges::find_if(
      segment.carried, [&](const Carried& one) { return one.place.begin >= place; });
  rest.carried.assign(std::move_iterator(carried), std::move_iterator(segment.carried.end()));
  segment.carried.erase(carried, segment.carried.end());
  for (Carried& one : rest.carried) one.place = {one.place.begin - place, one.place.end - place};
  for (Carried& one : segment.carried)
    one.place = {std::min(one.place.begin, segment.text.size()),
                 std::min(one.place.end, segment.text.size())};
  return rest;
}

}  // namespace

Preparer::Preparer(const Tokenizer& tokenizer, SourceProfile profile)
    : tokenizer_(tokenizer),
      profile_(std::move(profile)),
      speller_(tokenizer, profile_),
      is_split_(!tokenizer.marker(Side::kSource).empty()),
      is_tokenized_(profile_.kind != SourceKind::kWords && !is_split_ && speller_.is_tokenized()) {}

// As multilingual models are told the target's language.
bool Preparer::is_tag(std::string_view word) const {
  const auto is_between = [&](const char* open, const char* close) {
    return word.starts_with(open) && word.ends_with(close);
  };
  return word.size() > 3 && word.size() < kMostBytesInToken &&
         (is_between("<", ">") || is_between("__", "__") || is_between(">>", "<<")) &&
         (speller_.is_token(word) || speller_.respelled(word) == word);
}

std::vector<Preparer::Unit> Preparer::units_of(std::string_view line, bool carries) const {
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
  bool after_space = false;  // of any width
  for (const TextSpan span : words_and_marks(line)) {
    while (literal != literals.end() && literal->end <= span.begin) ++literal;
    const bool is_literal = literal != literals.end() && literal->overlaps(span);
    const bool space_before = span.begin > end;
    if (space_before || units.empty()) {
      const std::string_view whole =
          line.substr(span.begin, line.find(' ', span.begin) - span.begin);
      if (is_tag(whole)) end_of_tag = span.begin + whole.size();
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
    if (!unit.carried && !is_tag(unit.written) && speller_.respelled(lower_case(unit.written)))
      (text += unit.space_before ? " " : "") += unit.written;
  }
  const Casing casing = casing_of(text);
  if (profile_.has_capitals || is_split_) return Casing::kOther;
  bool starts_sentence = profile_.kind != SourceKind::kWords;
  for (Unit& unit : sentence) {
    if (ends_as_sentence(unit.written)) starts_sentence = profile_.kind != SourceKind::kWords;
    if (unit.carried || !has_letter(unit.written) || is_tag(unit.written)) continue;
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
    if (unit.carried || is_tag(unit.written)) continue;
    if (std::optional<std::string> known = speller_.respelled(unit.read)) {
      unit.read = std::move(*known);
    } else if (carries && (profile_.kind != SourceKind::kWords || has_emoji(unit.written))) {
      unit.carried = true;
    } else if (!is_split_ && tokenizer_.settings().source.kind != TokenizerKind::kWhitespace) {
      unit.read = speller_.approximated(unit.read);
    }
  }
  if (!carries) return;
  carry_neighbours(sentence);
  // A model makes things up when it is given only marks, and a term alone needs no model.
  const auto needs_model = [&](const Unit& unit) {
    return !unit.carried && !unit.translation &&
           (profile_.kind == SourceKind::kWords || has_letter_or_digit(unit.read));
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
    segment.carried.push_back(
        {.text = head.translation ? *head.translation : std::string(written_text(run)),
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

void Preparer::divide(Segment segment, int longest, std::vector<Segment>& segments) const {
  const bool fits =
      longest == 0 ||
      (segment.text.size() <= kMostBytesInToken * longest &&
       std::ssize(tokenizer_.encode(Side::kSource, segment.tag + segment.text)) <= longest + 1);
  const size_t place = fits ? 0 : place_to_divide(segment.text);
  if (place == 0) return segments.push_back(std::move(segment));
  Segment rest = cut_off(segment, place);
  divide(std::move(segment), longest, segments);
  divide(std::move(rest), longest, segments);
}

std::vector<Segment> Preparer::prepare(std::string_view written,
                                       const PreparationOptions& options) const {
  const std::string line = normalize(written, Normalization::kNone);
  const bool carries = profile_.kind != SourceKind::kReplies;
  std::vector<Unit> units = units_of(line, carries);
  std::span<Unit> rest = units;
  std::string tag;
  if (units.size() > 1 && is_tag(units[0].written)) {
    tag = std::string(units[0].written) + ' ';
    rest = rest.subspan(1);
  }
  std::vector<size_t> starts =
      options.splits_sentences ? sentence_starts(line, profile_.hints) : std::vector<size_t>{0};
  starts.push_back(line.size());
  if (options.glossary) mark_terms(rest, *options.glossary);

  std::vector<Segment> segments;
  for (const size_t end : starts) {
    const auto next = std::ranges::lower_bound(
        rest, line.data() + end, {}, [](const Unit& unit) { return unit.written.data(); });
    // A term may have a stop of its own.
    if (next == rest.begin() || (next != rest.end() && next->translation && !next->starts_term))
      continue;
    Segment segment = segment_of({rest.begin(), next}, carries);
    segment.tag = tag;
    divide(std::move(segment), options.longest, segments);
    rest = {next, rest.end()};
  }
  return segments;
}

std::string Preparer::respell(std::string_view written) const {
  const std::string line = normalize(written, Normalization::kNone);
  std::vector<Unit> units = units_of(line, /*carries=*/false);
  return segment_of(units, /*carries=*/false).text;
}

}  // namespace nmt
