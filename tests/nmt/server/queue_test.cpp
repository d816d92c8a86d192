#include "nmt/server/queue.h"

#include <gmock/gmock.h>

#include <semaphore>

#include "src/base/errors.h"

namespace nmt {
namespace {

using Lines = Translator::Lines;
using testing::ElementsAre;

// Its model copies, and decodes a batch only when the test lets it.
class Queue : public testing::Test {
 protected:
  Queue() {
    submit({"first"});
    started.acquire();
  }
  ~Queue() override { allowed.release(1'000'000); }

  bool submit(Lines lines, OptionValues options = {}, bool abandoned = false) {
    const auto finish = [this](const Found& found, const std::exception_ptr& failure) {
      std::string text = failure ? "failed" : "";
      for (size_t i = 0; !failure && i < found.size(); ++i) text += found[i].at(0).text;
      answers.push_back(text);
      finished.release();
    };
    return queue.submit({std::move(lines), std::move(options), finish, [=] { return abandoned; }});
  }

  void finish(int jobs) {
    allowed.release(1000);
    for (int i = 0; i < jobs + 1; ++i) finished.acquire();
    batches.erase(batches.begin());
    answers.erase(answers.begin());
  }

  Found decode(const Lines& lines) {
    started.release();
    allowed.acquire();
    batches.push_back(lines);
    if (std::ranges::count(lines, "bad") > 0) throw InputError("a bad line");
    Found found;
    for (const std::string& line : lines) found.push_back({{line}});
    return found;
  }

  std::counting_semaphore<> started{0}, allowed{0}, finished{0};
  std::vector<Lines> batches;
  Lines answers;
  JobQueue queue{[this](const Lines& lines, const OptionValues&) { return decode(lines); }, 4};
};

TEST_F(Queue, ALongJobSharesItsBatchesAndKeepsItsOrder) {
  submit({"aa", "b", "c", "d", "e", "f"});
  submit({"x"});
  submit({"y"});
  finish(3);
  EXPECT_THAT(batches, ElementsAre(Lines{"b", "x", "y", "c"}, Lines{"d", "e", "f", "aa"}));
  EXPECT_THAT(answers, ElementsAre("x", "y", "aabcdef"));
}

TEST_F(Queue, LongLinesMakeSmallBatches) {
  const std::string line(kMostLineBytes, 'a');
  submit({line, line});
  submit({"x"});
  finish(2);
  EXPECT_THAT(batches, ElementsAre(Lines{line}, Lines{"x"}, Lines{line}));
}

TEST_F(Queue, OnlyJobsWithEqualOptionsAndNoSeedShareABatch) {
  submit({"a"}, {{"n-best", {"2"}}});
  submit({"b"});
  submit({"c"}, {{"n-best", {"2"}}});
  for (const char* line : {"d", "e"}) submit({line}, {{"seed", {"1"}}});
  finish(5);
  EXPECT_THAT(batches, ElementsAre(Lines{"a", "c"}, Lines{"b"}, Lines{"d"}, Lines{"e"}));
}

TEST_F(Queue, OneJobsFailureIsItsOwn) {
  for (const char* line : {"a", "bad", "c"}) submit({line});
  finish(3);
  EXPECT_THAT(answers, ElementsAre("a", "failed", "c"));
}

TEST_F(Queue, AnAbandonedJobIsNotDecodedAndGivesUpItsRoom) {
  ASSERT_TRUE(submit(Lines(kMostWaitingLines - 2, "gone"), {}, /*abandoned=*/true));
  EXPECT_TRUE(submit({"a"}));
  EXPECT_FALSE(submit({"b"}));
  finish(1);
  EXPECT_THAT(batches, ElementsAre(Lines{"a"}));
  EXPECT_TRUE(submit(Lines(kMostWaitingLines / 2), {}, /*abandoned=*/true));
}

}  // namespace
}  // namespace nmt
