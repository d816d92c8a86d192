#include "nmt/data/side_check.h"

#include <numeric>

#include "tests/support/text.h"

namespace nmt {
namespace {

class Sides : public testing::Test {
 protected:
  // Sentences whose lengths depend only on their place.
  static Lines sentences(std::string_view letters, int count) {
    Dice lengths(1);
    Dice dice(letters[0]);
    Lines lines(count);
    for (std::string& line : lines) {
      for (size_t words = 3 + lengths.below(20); words > 0; --words) {
        for (size_t i = 2 + dice.below(5); i > 0; --i) line += letters[dice.below(letters.size())];
        line += ' ';
      }
    }
    return lines;
  }

  CorpusSample sample(const std::vector<std::pair<Lines, Lines>>& corpus) {
    CorpusFiles files;
    for (const auto& [source, target] : corpus) {
      for (const Lines* side : {&source, &target}) {
        std::string text;
        for (const std::string& line : *side) (text += line) += '\n';
        (side == &source ? files.source : files.target)
            .push_back(folder.write(fmt::format("f{}", ++count), text));
      }
    }
    ParallelText text(files, "train", {});
    return sample_corpus(text);
  }
  static std::string warnings(const CorpusSample& training, const CorpusSample& validation = {}) {
    return log_of([&] { check_sides(training, validation); });
  }

  TempFolder folder;
  int count = 0;
};

TEST_F(Sides, SwappedFilesAreNamed) {
  const Lines a = sentences("abcde", 50);
  const Lines b = sentences("vwxye", 50);
  EXPECT_EQ(warnings(sample({{a, b}, {a, b}}), sample({{a, b}})), "");
  EXPECT_THAT(warnings(sample({{a, b}, {b, a}})), mentions("f9 and", "look swapped"));
  EXPECT_THAT(warnings(sample({{a, b}}), sample({{b, a}})), mentions("look swapped"));
  EXPECT_EQ(warnings(sample({{a, a}}), sample({{a, a}})), "");
}

TEST_F(Sides, AShiftIsFoundNearItsLineWhateverItsSize) {
  for (const auto& [lines, first, shift] :
       {std::tuple(200, 40, 1), {200, 0, 2}, {400, 100, 30}, {30'000, 20'000, 1}}) {
    const Lines source = sentences("abcde", lines);
    Lines target = sentences("vwxyz", lines);
    EXPECT_EQ(warnings(sample({{source, target}})), "");
    std::rotate(target.begin() + first, target.begin() + first + shift, target.end());
    const std::string log = warnings(sample({{source, target}}));
    ASSERT_THAT(log, mentions("part near line ")) << lines;
    EXPECT_NEAR(std::stoi(log.substr(log.find("near line ") + 10)), first + 1,
                std::max(lines / 100, 8));
  }
}

TEST_F(Sides, RepliesAndSortedFilesBringNoAlarm) {
  Lines turns = sentences("abcde", 501);
  EXPECT_EQ(
      warnings(sample({{{turns.begin(), turns.end() - 1}, {turns.begin() + 1, turns.end()}}})), "");
  const Lines others = sentences("vwxyz", 501);
  std::vector<size_t> order(turns.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return turns[i].size(); });
  std::pair<Lines, Lines> sorted;
  for (const size_t i : order) {
    sorted.first.push_back(turns[i]);
    sorted.second.push_back(others[i]);
  }
  EXPECT_EQ(warnings(sample({sorted})), "");
}

}  // namespace
}  // namespace nmt
