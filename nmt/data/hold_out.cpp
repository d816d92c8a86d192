#include "nmt/data/hold_out.h"

#include <algorithm>
#include <unordered_map>

#include "nmt/io/unicode.h"
#include "src/base/errors.h"
#include "src/base/random.h"

namespace nmt {
namespace {

using Group = std::vector<uint64_t>;  // pairs, in order

// One pair from each of `count` equal ranges.
Group spread_evenly(uint64_t pairs, uint64_t count) {
  Group chosen;
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t start = i * pairs / count;
    chosen.push_back(start + derive_key(0, i) % ((i + 1) * pairs / count - start));
  }
  return chosen;
}

// The groups that these pairs belong to, shuffled.
std::vector<Group> groups_of(ParallelText& text, const Group& pairs) {
  const auto key_of = [&](std::string_view source) {
    return text.context_turns() > 0
               ? text.conversation_hash()
               : std::hash<std::string>()(normalize(source, Normalization::kNfc));
  };
  std::unordered_map<size_t, Group> by_key;
  uint64_t index = 0;
  text.for_each([&](std::string_view source, std::string_view) {
    if (std::ranges::binary_search(pairs, index++)) by_key[key_of(source)];
  });
  index = 0;
  text.for_each([&](std::string_view source, std::string_view) {
    if (const auto group = by_key.find(key_of(source)); group != by_key.end())
      group->second.push_back(index);
    ++index;
  });
  std::vector<Group> groups;
  groups.reserve(by_key.size());
  for (auto& entry : by_key) groups.push_back(std::move(entry.second));
  std::ranges::sort(groups, {}, [](const Group& group) { return derive_key(0, group.at(0)); });
  return groups;
}

}  // namespace

HoldOut::HoldOut(ParallelText& text, int count) {
  const uint64_t all = text.survey().pairs;
  if (std::cmp_greater_equal(count, all))
    throw InputError("--valid-size {} leaves none of the {} pairs to train on", count, all);
  pairs_ = spread_evenly(all, count);
  if (count == 0 || text.by_early_rules()) return;

  const std::vector<Group> groups = groups_of(text, std::exchange(pairs_, {}));
  const Group* smallest_left = nullptr;
  for (const Group& group : groups) {
    if (std::ssize(pairs_) + std::ssize(group) <= count) {
      pairs_.insert(pairs_.end(), group.begin(), group.end());
    } else if (smallest_left == nullptr || group.size() < smallest_left->size()) {
      smallest_left = &group;
    }
  }
  if (pairs_.empty() || (std::ssize(pairs_) < count && std::ssize(*smallest_left) <= count &&
                         pairs_.size() + smallest_left->size() < all)) {
    pairs_.insert(pairs_.end(), smallest_left->begin(), smallest_left->end());
  }
  if (pairs_.size() == all) {
    throw InputError(
        "all {} pairs have one source or conversation, so none can be held out; give validation "
        "files, or --valid-size 0",
        all);
  }
  std::ranges::sort(pairs_);
}

bool HoldOut::takes(uint64_t pair) const { return std::ranges::binary_search(pairs_, pair); }

}  // namespace nmt
