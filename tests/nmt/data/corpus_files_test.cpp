// Random corpora saved in random ways, and the figures of the data report.
#include "nmt/data/training_data.h"
#include "tests/support/data.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

using Pairs = std::vector<std::array<std::string, 2>>;

// Some sides are blank. One quote in the first pair shows whether a TSV file's quotes are doubled.
Pairs random_pairs(Dice& dice) {
  const Lines words = {"a", "7", "grün", "猫", "\"", "\"q\"", "</s>", "x\ry", "x\u2028y", ",", "#"};
  Pairs pairs = {{"5\" disk", "x"}};
  for (size_t left = 1 + dice.below(30); left > 0; --left) {
    for (std::string& side : pairs.emplace_back()) {
      for (size_t count = dice.below(5); count > 0; --count) {
        side += words[dice.below(words.size())] + (count > 1 ? " " : "");
      }
    }
  }
  pairs.push_back({"end", "x"});  // An empty last line without its LF would be no line.
  return pairs;
}

std::string as_a_spreadsheet_saves(const std::string& cell) {
  if (cell.find('"') == std::string::npos) return cell;
  std::string quoted;
  for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
  return '"' + quoted + '"';
}

std::string saved_somehow(const Lines& lines, Dice& dice) {
  const std::string end = Lines{"\n", "\r\n", " \n"}[dice.below(3)];
  std::string bytes = dice.below(3) == 0 ? "\ufeff" : "";
  for (const std::string& line : lines) bytes += line + end;
  if (dice.below(3) == 0) bytes.pop_back();
  return dice.below(3) == 0 ? gzip(bytes) : bytes;
}

Pairs read_pairs(const CorpusFiles& files) {
  Pairs pairs;
  log_of([&] {
    ParallelText(files, "train", {}).for_each([&](auto source, auto target) {
      pairs.push_back({std::string(source), std::string(target)});
    });
  });
  return pairs;
}

TEST(CorpusProperty, EveryWayOfSavingGivesThePairsThatHaveBothSides) {
  const TempFolder folder;
  for (int seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    Pairs pairs = random_pairs(dice);
    Lines sources;
    Lines targets;
    Lines rows;
    Lines cells = {"source\ttarget\t"};
    for (const auto& [source, target] : pairs) {
      sources.push_back(source);
      targets.push_back(target);
      rows.push_back(source + '\t' + target);
      cells.push_back(as_a_spreadsheet_saves(source) + '\t' + as_a_spreadsheet_saves(target) +
                      '\t');
    }
    std::erase_if(pairs, [](const auto& pair) { return pair[0].empty() || pair[1].empty(); });
    const auto file = [&](const char* name, const Lines& lines) {
      return std::vector{folder.write(name, saved_somehow(lines, dice))};
    };
    ASSERT_EQ(read_pairs({file("source", sources), file("target", targets)}), pairs) << seed;
    ASSERT_EQ(read_pairs({.tsv = file("rows", rows)}), pairs) << seed;
    ASSERT_EQ(read_pairs({.tsv = file("cells", cells)}), pairs) << seed;
  }
}

TEST(CorpusProperty, ALineLostFromOneSideIsAlwaysRefused) {
  const TempFolder folder;
  for (int seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    std::array<Lines, 2> sides;
    for (const auto& pair : random_pairs(dice)) {
      for (const int side : {0, 1}) sides[side].push_back(pair[side] + ".");
    }
    Lines& shorter = sides[dice.below(2)];
    shorter.erase(shorter.begin() + 1 + dice.below(shorter.size() - 1));
    const CorpusFiles files{{folder.write("source", saved_somehow(sides[0], dice))},
                            {folder.write("target", saved_somehow(sides[1], dice))}};
    ASSERT_THAT(error_of([&] { read_pairs(files); }),
                mentions(fmt::format("source has {} lines", sides[0].size()),
                         fmt::format("target has {};", sides[1].size())))
        << seed;
  }
}

TEST(DataReport, GivesEachSidesPercentilesAndTheValidationsUnknownRates) {
  const TempFolder folder;
  std::string pairs;
  for (int length = 1; length <= 100; ++length) {
    pairs += repeat("a ", length) + '\t' + repeat("x ", length > 95 ? 7 : 2) + '\n';
  }
  const DataOptions options{.train = {.tsv = {folder.write("train", pairs)}},
                            .valid = {.tsv = {folder.write("valid", "a\tx x\na a b\tx y z\n")}},
                            .tokenizer = {.settings = kWords}};
  EXPECT_THAT(
      log_of([&] { prepare_data(options); }),
      mentions("median 50, 90% 90, 99% 99, longest 100", "median 2, 90% 2, 99% 7, longest 7",
               "1 also in training", "unknown: source 25.00%, target 40.00%"));
}

}  // namespace
}  // namespace nmt
