#include "nmt/decoding/line_decoder.h"

#include <algorithm>

#include "nmt/data/training_data.h"
#include "nmt/decoding/attention_map.h"
#include "nmt/text/characters.h"
#include "src/base/log.h"

namespace nmt {
namespace {

using Tokens = std::vector<std::string>;

constexpr size_t kMaxMapCells = 10'000'000;
constexpr int kLineNumberBits = 40;  // A later sentence's samples have its place above these.

SourceProfile profile_of(const ModelInfo& model) {
  SourceProfile profile = model.profile ? *model.profile : profile_of(model.tokenizer);
  if (model.decoding.context_turns) profile.kind = SourceKind::kReplies;
  return profile;
}

// A context keeps its end, as it did in training.
template <class Token>
bool crop(std::vector<Token>& tokens, const DecodeConfig& config) {
  return (config.context_turns ? crop_from_left<Token>
                               : crop_from_right<Token>)(tokens, *config.max_input_length);
}

// Not one of the source's </s>.
size_t most_attended_word(const std::vector<float>& weights, const Ids& source) {
  const auto rank = [&](size_t i) { return std::pair(source[i] != kEndId, weights[i]); };
  size_t best = 0;
  for (size_t i = 1; i < source.size(); ++i) {
    if (rank(i) > rank(best)) best = i;
  }
  return best;
}

// Where each token's own text lies. One that the tokenizer has respelt takes the next character.
std::vector<TextSpan> spans_in(std::string_view text, std::span<const std::string> tokens,
                               std::string_view marker) {
  constexpr size_t kReach = 8;  // bytes
  std::vector<TextSpan> spans;
  size_t next = 0;
  for (std::string_view token : tokens) {
    if (token.starts_with(kPieceMarker)) token.remove_prefix(kPieceMarker.size());
    if (!marker.empty() && token.ends_with(marker)) token.remove_suffix(marker.size());
    if (is_tag(token) && !text.substr(next).starts_with(token)) token.remove_prefix(1);
    while (next < text.size() && text[next] == ' ') ++next;
    const size_t found = text.substr(next, token.size() + kReach).find(token);
    const size_t begin = found == text.npos ? next : next + found;
    if (found != text.npos) next = begin + token.size();
    spans.push_back(
        {begin, std::min(std::max(next, begin + (token.empty() ? 0 : 1)), text.size())});
    // The parts of a decomposed character share it, and move on by about their share.
    if (found == text.npos) next = std::min(next + 1, text.size());
  }
  return spans;
}

}  // namespace

LineDecoder::LineDecoder(LoadedModel& model)
    : model_(model),
      tokenizer_(model.info().tokenizer),
      preparer_(tokenizer_, profile_of(model.info())),
      check_(tokenizer_, Side::kSource) {}

PreparationOptions LineDecoder::preparation(const LineOptions& options) const {
  const SplitSentences split = *options.config.split_sentences;
  PreparationOptions result{.splits_sentences = split == SplitSentences::kTrue ||
                                                (split == SplitSentences::kAuto &&
                                                 source_kind() == SourceKind::kSentences),
                            .longest = options.crops ? 0 : *options.config.max_input_length,
                            .glossary = options.glossary.get()};
  // Far beyond the lengths that it saw, a model leaves much out.
  const int trained = model_.info().lengths.longest_source;
  if (trained == 0 || split == SplitSentences::kFalse || source_kind() == SourceKind::kReplies)
    return result;
  result.longest = std::min(result.longest,
                            (result.splits_sentences ? trained + trained / 4 : 2 * trained) + 10);
  return result;
}

LineDecoder::Line LineDecoder::prepare(const LineRequest& request, size_t index,
                                       const LineOptions& options, bool whole) {
  const DecodeConfig& config = options.config;
  const std::string& text = request.lines[index];
  std::vector<Segment> segments;
  if (config.context_turns || whole) {
    Turns turns;
    for (const std::string_view turn : split_words(text, {&kTurnBreak, 1}))
      turns.push_back(preparer_.respell(turn));
    Segment& segment = segments.emplace_back(Segment{.text = context_of(turns, turns.size())});
    for (const std::string_view word : split_words(segment.text, " \n"))
      segment.words.push_back({static_cast<size_t>(word.data() - segment.text.data()),
                               static_cast<int>(segment.words.size())});
  } else {
    segments = preparer_.prepare(text, preparation(options));
  }
  if (segments.empty()) segments.emplace_back();

  const int64_t number = request.from.line + static_cast<int64_t>(index);
  Line line;
  for (Segment& segment : segments) {
    Ids ids =
        tokenizer_.encode(Side::kSource, segment.text.empty() ? "" : segment.tag + segment.text);
    check_.add(line.empty() ? text : "", ids);
    // Earlier turns are dropped without a warning, as they were in training.
    const auto latest = std::find(ids.rbegin() + 1, ids.rend(), kEndId) - ids.rbegin() - 1;
    const bool may_crop = options.crops || config.context_turns || !whole;
    const bool cropped = may_crop && latest > *config.max_input_length;
    if (cropped) {
      warn("{}:{}: cropped from {} tokens to --max-input-length {}", request.from.name, number,
           ids.size() - 1, *config.max_input_length);
    }
    if (may_crop) crop(ids, config);
    if (ids.size() > kMaxSentenceLength + 1)
      throw InputError("{}:{}: a source can have at most {} tokens", request.from.name, number,
                       kMaxSentenceLength);
    const int trained = config.context_turns ? 0 : model_.info().lengths.longest_source;
    if (trained > 0 && std::ssize(ids) - 1 > 2 * trained + 10 &&
        !std::exchange(warned_of_length_, true)) {
      warn(
          "{}:{}: the model reads {} tokens, and the longest source that it was trained on had {}; "
          "put one sentence on each line",
          request.from.name, number, ids.size() - 1, trained);
    }
    const auto is_prose = [](const Carried& carried) {
      return carried.last_word > carried.first_word + 1 && has_letter(carried.text);
    };
    if (segment.text.empty() && !options.glossary &&
        std::ranges::any_of(segment.carried, is_prose) &&
        !std::exchange(warned_of_copying_, true)) {
      warn(
          "{}:{}: a sentence is copied, since its characters are unknown to this model; check the "
          "language",
          request.from.name, number);
    }
    line.push_back({std::move(segment), std::move(ids), cropped});
  }
  return line;
}

// Each whole sentence of the prefix is all that one of the line's sentences gets.
void LineDecoder::give_prefix(Line& line, std::string_view prefix) const {
  std::string text = normalize(prefix, Normalization::kNone);
  if (text.empty()) return;
  std::vector<size_t> starts = sentence_starts(text, {.abbreviations = {abbreviation_key("1")}});
  starts.resize(std::min(starts.size(), line.size()));
  starts.push_back(text.size());
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    Source& source = line[i];
    source.prefix = trim(std::string_view(text).substr(starts[i], starts[i + 1] - starts[i]));
    source.prefix_ids = tokenizer_.encode(Side::kTarget, source.prefix);
    if (source.prefix_ids.size() > kMaxSentenceLength)
      throw InputError("a target prefix can have at most {} tokens", kMaxSentenceLength);
    if (i + 2 < starts.size()) continue;
    source.prefix_ids.pop_back();  // </s>
    if (prefix.ends_with(' ')) source.prefix += ' ';
  }
}

void LineDecoder::search(std::vector<Line>& lines, const LineRequest& request,
                         const LineOptions& options) {
  SearchOptions search = options.search;
  search.attention |= request.align;
  std::vector<Source*> sources;
  std::vector<Ids> ids;
  std::vector<Ids> prefixes;
  std::vector<int64_t> numbers;
  for (int64_t i = 0; i < std::ssize(lines); ++i) {
    for (Source& source : lines[i]) {
      source.found.resize(1);  // An empty source has one translation, which is empty.
      if (source.ids.size() == 1) continue;
      search.attention |= !source.segment.carried.empty();
      sources.push_back(&source);
      ids.push_back(source.ids);
      prefixes.push_back(source.prefix_ids);
      numbers.push_back(request.first_sample + i +
                        ((&source - lines[i].data()) << kLineNumberBits));
    }
  }
  auto found = model_.search(ids, *options.config.max_input_length + 1, search, numbers, prefixes);
  for (size_t i = 0; i < sources.size(); ++i) {
    sources[i]->found = std::move(found[i]);
    sources[i]->found.resize(
        std::min<size_t>(options.config.n_best.value_or(1), sources[i]->found.size()));
  }
}

Tokens LineDecoder::source_tokens(const Source& source, const DecodeConfig& config) const {
  const Segment& segment = source.segment;
  Tokens tokens =
      tokenizer_.split(Side::kSource, segment.text.empty() ? "" : segment.tag + segment.text);
  tokens.push_back(tokenizer_.token(Side::kSource, kEndId));
  crop(tokens, config);
  return tokens;
}

Tokens LineDecoder::target_tokens(const Source& source, const Hypothesis& hypothesis,
                                  const DecodeConfig& config) const {
  const Tokens words = *config.replace_unk ? source_tokens(source, config) : Tokens();
  Tokens tokens;
  for (size_t t = 0; t < hypothesis.ids.size(); ++t) {
    tokens.push_back(*config.replace_unk && hypothesis.ids[t] == kUnknownId
                         ? words[most_attended_word(hypothesis.attention[t], source.ids)]
                         : tokenizer_.token(Side::kTarget, hypothesis.ids[t]));
  }
  return tokens;
}

SegmentOutput LineDecoder::output_of(const Source& source, const Hypothesis& hypothesis,
                                     Tokens tokens, bool with_spans,
                                     const DecodeConfig& config) const {
  if (!tokens.empty()) tokens.pop_back();  // </s>
  SegmentOutput output{
      .text = tokenizer_.join(tokens),
      .prefix = source.prefix.size(),
      .is_given = !source.prefix_ids.empty() && source.prefix_ids.back() == kEndId};
  if (!source.prefix.empty()) {  // The tokenizer may not be able to spell it.
    const Tokens given(tokens.begin(), tokens.begin() + std::min(std::ssize(source.prefix_ids),
                                                                 std::ssize(tokens)));
    size_t end = std::min(tokenizer_.join(given).size(), output.text.size());
    while (end < output.text.size() && (output.text[end] & 0xc0) == 0x80) ++end;
    const std::string_view rest = std::string_view(output.text).substr(end);
    output.text = source.prefix + std::string(source.prefix.ends_with(' ') ? trim(rest) : rest);
  }
  if (!with_spans || tokens.empty()) return output;

  const Segment& segment = source.segment;
  Tokens words = tokenizer_.split(Side::kSource, segment.tag + segment.text);
  output.source_tokens = spans_in(segment.tag + segment.text, words, "");
  for (TextSpan& span : output.source_tokens)
    span = {std::max(span.begin, segment.tag.size()) - segment.tag.size(),
            std::max(span.end, segment.tag.size()) - segment.tag.size()};
  output.source_tokens.emplace_back();  // </s>
  crop(output.source_tokens, config);
  output.tokens = spans_in(output.text, tokens, tokenizer_.marker(Side::kTarget));
  output.attention = hypothesis.attention;
  return output;
}

// Of each segment, the hypothesis of that rank, or its last.
Translation LineDecoder::translation(const Line& line, size_t rank, bool align,
                                     const DecodeConfig& config) const {
  Translation result;
  OutputLine output(align);
  for (const Source& source : line) {
    const Hypothesis& hypothesis = source.found[std::min(rank, source.found.size() - 1)];
    const Tokens tokens = target_tokens(source, hypothesis, config);
    output.add(source.segment, output_of(source, hypothesis, tokens,
                                         align || !source.segment.carried.empty(), config));
    result.score += hypothesis.score;
    result.tokens.insert(result.tokens.end(), tokens.begin(), tokens.end());
    result.token_scores.insert(result.token_scores.end(), hypothesis.token_scores.begin(),
                               hypothesis.token_scores.end());
    result.truncated |= source.cropped || hypothesis.truncated;
  }
  result.text = output.text();
  result.alignment = output.alignment();
  return result;
}

// Each segment's weights are a block on the diagonal.
void LineDecoder::write_attention(const Line& line, int64_t number,
                                  const DecodeConfig& config) const {
  AttentionMap map;
  for (const Source& source : line) {
    std::ranges::move(source_tokens(source, config), std::back_inserter(map.source));
    std::ranges::move(target_tokens(source, source.found[0], config),
                      std::back_inserter(map.target));
  }
  if (line.size() > 1 && map.source.size() * map.target.size() > kMaxMapCells) {
    return warn("line {} is too long for an attention map; put fewer sentences on it", number);
  }
  auto column = ptrdiff_t{0};
  for (const Source& source : line) {
    for (const std::vector<float>& weights : source.found[0].attention)
      std::ranges::copy(weights, map.weights.emplace_back(map.source.size()).begin() + column);
    column += std::ssize(source.ids);
  }
  map.write(*config.attention_output, number);
}

std::vector<std::vector<Translation>> LineDecoder::decode(const LineRequest& request,
                                                          const LineOptions& options) {
  const DecodeConfig& config = options.config;
  std::vector<Line> lines;
  for (size_t i = 0; i < request.lines.size(); ++i) {
    lines.push_back(prepare(request, i, options, /*whole=*/false));
    if (!request.prefixes.empty()) give_prefix(lines.back(), request.prefixes[i]);
  }
  check_.report(request.from.name);
  search(lines, request, options);

  std::vector<std::vector<Translation>> results;
  std::vector<int64_t> cut;  // lines
  for (const Line& line : lines) {
    size_t count = 0;
    for (const Source& source : line) count = std::max(count, source.found.size());
    if (std::ranges::any_of(line, [](const Source& source) { return source.found[0].truncated; }))
      cut.push_back(request.from.line + std::ssize(results));
    if (config.attention_output)
      write_attention(line, request.first_map + std::ssize(results), config);
    results.emplace_back();
    for (size_t rank = 0; rank < count; ++rank)
      results.back().push_back(translation(line, rank, request.align, config));
  }
  if (!cut.empty()) {
    warn(
        "{}:{}: the output was cut at {}{}; raise --max-output-length, unless the model is "
        "repeating itself",
        request.from.name, cut[0],
        config.max_output_length ? fmt::format("{} tokens", *config.max_output_length)
                                 : "the default limit",
        cut.size() > 1 ? fmt::format(", here and on {} more lines", cut.size() - 1) : "");
  }
  return results;
}

std::vector<Ids> LineDecoder::encode_whole(const LineRequest& request, const LineOptions& options) {
  std::vector<Ids> sources;
  for (size_t i = 0; i < request.lines.size(); ++i)
    sources.push_back(prepare(request, i, options, /*whole=*/true)[0].ids);
  check_.report(request.from.name);
  return sources;
}

}  // namespace nmt
