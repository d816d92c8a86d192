#include "nmt/decoding/beam.h"

#include <algorithm>
#include <cmath>

#include "src/base/errors.h"
#include "src/base/random.h"

namespace nmt {
namespace {

// The tokens that have followed the last n - 1 of `ids` before.
Ids repeats_after(const Ids& ids, int n) {
  Ids tokens;
  for (int64_t first = 0; n > 0 && first + n <= std::ssize(ids); ++first) {
    if (std::equal(ids.end() - (n - 1), ids.end(), ids.begin() + first)) {
      tokens.push_back(ids[first + n - 1]);
    }
  }
  std::sort(tokens.begin(), tokens.end());
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

}  // namespace

Beam::Beam(const SearchOptions& options, int vocabulary, size_t source_length, uint64_t key,
           Ids prefix)
    : options_(options),
      vocabulary_(vocabulary),
      source_length_(source_length),
      prefix_(std::move(prefix)),
      longest_(options.longest_output(static_cast<int>(source_length) - 1) +
               (options.max_output_length > 0 ? 0 : std::ssize(prefix_))),
      open_(options.sampling ? options.beam_size : 1) {
  for (size_t i = 0; i < open_.size(); ++i) open_[i].key = derive_key(key, i);
}

void Beam::add_rows(int32_t sentence, DecodingRows& rows) {
  for (Open& open : open_) {
    if (!open.ids.empty()) rows.parents.push_back(open.row);
    open.row = static_cast<int32_t>(rows.tokens.size());
    rows.tokens.push_back(open.ids.empty() ? kStartId : open.ids.back());
    rows.sentences.push_back(sentence);
    const int32_t forced = open.ids.size() < prefix_.size()   ? prefix_[open.ids.size()]
                           : std::ssize(open.ids) >= longest_ ? kEndId
                                                              : -1;
    rows.blocked.push_back(forced >= 0 ? Ids() : blocked_after(open.ids));
    rows.forced.push_back(forced);
    rows.log_probabilities.push_back(open.log_probability);
    rows.keys.push_back(derive_key(open.key, open.ids.size()));
  }
}

// A hypothesis that has no other way to go on ends, even if it is short.
Ids Beam::blocked_after(const Ids& ids) const {
  Ids blocked = repeats_after(ids, options_.no_repeat_ngram);
  blocked.insert(blocked.end(), {kPadId, kStartId});
  if (std::ssize(ids) < options_.min_length && std::ssize(blocked) + 1 < vocabulary_)
    blocked.push_back(kEndId);
  return blocked;
}

void Beam::advance(int32_t sentence, const Decoding& decoding) {
  if (open_.empty()) return;
  for (size_t i = 0; options_.attention && i < open_.size(); ++i) {
    const auto weights = decoding.attention(open_[i].row).first(source_length_);
    attention_steps_.push_back({open_[i].attention_step, {weights.begin(), weights.end()}});
    open_[i].attention_step = static_cast<int32_t>(attention_steps_.size()) - 1;
  }
  std::vector<Extension> extensions;
  extensions.reserve(options_.beam_size);
  for (const auto [row, token, log_probability] : decoding.choices(sentence)) {
    if (log_probability == -INFINITY) continue;
    const Open& open = open_[row - open_.front().row];
    extensions.push_back({open.log_probability + log_probability, &open, token, log_probability});
  }
  const auto is_nan = [](const Extension& one) { return std::isnan(one.log_probability); };
  if (extensions.empty() || std::ranges::any_of(extensions, is_nan)) {
    throw Error(
        "the model's predictions are not numbers; its weights are damaged or have "
        "diverged, so use an earlier checkpoint");
  }
  if (!options_.sampling) keep_best(extensions);

  std::vector<Open> next;
  next.reserve(extensions.size());
  for (const Extension& extension : extensions) {
    Open longer;
    longer.ids.reserve(extension.open->ids.size() + 1);
    longer.token_scores.reserve(extension.open->ids.size() + 1);
    longer = *extension.open;
    longer.token_scores.push_back(extension.token_score);
    longer.ids.push_back(extension.token);
    longer.log_probability = extension.log_probability;
    if (extension.token == kEndId) {
      ended_.push_back(finish(std::move(longer)));
    } else {
      next.push_back(std::move(longer));
    }
  }
  open_ = std::move(next);
}

// Ties fall to the earlier hypothesis and the lower token, as on the device.
void Beam::keep_best(std::vector<Extension>& extensions) const {
  const size_t width = std::min(extensions.size(), options_.beam_size - ended_.size());
  std::partial_sort(extensions.begin(), extensions.begin() + static_cast<ptrdiff_t>(width),
                    extensions.end(), [](const Extension& a, const Extension& b) {
                      return std::tie(b.log_probability, a.open, a.token) <
                             std::tie(a.log_probability, b.open, b.token);
                    });
  extensions.resize(width);
}

Hypothesis Beam::finish(Open open) const {
  const double penalty = std::pow(static_cast<double>(open.ids.size()), options_.length_penalty);
  Hypothesis hypothesis{std::move(open.ids), open.log_probability, open.log_probability / penalty};
  // One that was likely to end at the limit anyway is whole.
  hypothesis.truncated =
      std::ssize(hypothesis.ids) > longest_ && open.token_scores.back() < std::log(0.5);
  hypothesis.token_scores = std::move(open.token_scores);
  for (int32_t i = open.attention_step; i >= 0; i = attention_steps_[i].previous) {
    hypothesis.attention.push_back(attention_steps_[i].weights);
  }
  std::reverse(hypothesis.attention.begin(), hypothesis.attention.end());
  return hypothesis;
}

std::vector<Hypothesis> Beam::ranked() && {
  std::stable_sort(ended_.begin(), ended_.end(),
                   [](const Hypothesis& a, const Hypothesis& b) { return a.score > b.score; });
  return std::move(ended_);
}

}  // namespace nmt
