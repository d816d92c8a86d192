#include "nmt/document/division.h"

#include <algorithm>

namespace nmt {
namespace {

constexpr size_t kMostBytesInToken = 64;

// Near the middle: after a clause, or else a word, or else a character. 0 if there is only one.
size_t place_to_divide(std::string_view text) {
  const size_t middle = text.size() / 2;
  const size_t reach = text.size() / 4;
  const std::string_view near = text.substr(middle - reach, 2 * reach);
  for (const std::string_view mark : {". ", "; ", "\u3002", ", ", "\uff0c", "\u3001", " "}) {
    const size_t before = near.rfind(mark, reach);
    const size_t place = before != near.npos ? before : near.find(mark, reach);
    if (place != near.npos)
      return text.find_first_not_of(' ', middle - reach + place + mark.size());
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

void divide(Segment segment, const Tokenizer& tokenizer, int longest,
            std::vector<Segment>& segments) {
  const bool fits =
      longest == 0 ||
      (segment.text.size() <= kMostBytesInToken * longest &&
       std::ssize(tokenizer.encode(Side::kSource, segment.tag + segment.text)) <= longest + 1);
  const size_t place = fits ? 0 : place_to_divide(segment.text);
  if (place == 0 || place >= segment.text.size()) return segments.push_back(std::move(segment));
  Segment rest = cut_off(segment, place);
  divide(std::move(segment), tokenizer, longest, segments);
  divide(std::move(rest), tokenizer, longest, segments);
}

}  // namespace nmt
