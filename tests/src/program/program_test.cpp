#include <gmock/gmock.h>

#include <latch>
#include <thread>

#include "src/backends/selection.h"
#include "src/base/context.h"
#include "src/base/resources.h"
#include "src/base/units.h"
#include "src/program/executor.h"
#include "src/program/verify.h"
#include "tests/support/messages.h"

namespace nmt {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// The matchers of GoogleTest 1.11 do not take a span.
auto as_vector(const auto& values) { return std::vector(values.begin(), values.end()); }

class Programs : public testing::Test {
 protected:
  // An operation that does whatever the test wants.
  struct Action final : Communicator {
    std::function<void()> act;
    void run(const Collective&, Stream&) override { act(); }
  };

  void add_action(const Tensor& tensor, std::function<void()> act, bool leaves_process = false) {
    actions.emplace_back().act = std::move(act);
    program.add(Collective{.communicator = &actions.back(),
                           .tensors = {tensor},
                           .ranks = 2,
                           .leaves_process = leaves_process,
                           .slowest_link = {1e9}});
  }

  Devices devices = open_devices(select_devices({.devices = "cpu:0-1", .memory_limits = {kMiB}}));
  Device& first = *devices[0];
  Device& second = *devices[1];
  std::deque<Action> actions;
  Program program;
};

TEST_F(Programs, AnotherDevicesMemoryNeedsACopy) {
  const Tensor here = program.zeros(first, 1, 4);
  EXPECT_THAT(error_of<Error>([&] {
                program.add(Add{here, here, program.zeros(second, 1, 4)});
              }),
              HasSubstr("without a copy"));
}

TEST_F(Programs, TemporariesShareMemoryOnceTheyAreDead) {
  const Tensor sum = program.zeros(first, 1, 1024);
  const std::vector<float> ones(1024, 1);
  for (int i = 0; i < 50; ++i) {
    const Tensor term = program.temporary_like(sum);
    program.add(Upload{term, ones.data()});
    program.add(Add{sum, sum, term});
  }
  const auto result = program.download(sum.slice_cols(0, 2));
  const Schedule done = Executor().run(std::move(program));
  EXPECT_THAT(as_vector(result), ElementsAre(50, 50));
  EXPECT_EQ(first.pool().peak(), 2 * sum.bytes());
}

TEST_F(Programs, APoolNeverPassesItsLimit) {
  const Allocation most = first.pool().allocate(1, 200'000);
  program.zeros(first, 1, 100'000);
  EXPECT_THAT(error_of<OutOfMemory>([&] { Executor().run(std::move(program)); }),
              AllOf(HasSubstr("cpu:0"), HasSubstr("1.0 MiB")));
  EXPECT_EQ(first.pool().peak(), most.tensor().bytes());
}

TEST_F(Programs, TheCheckerFindsAMissingWaitAndACycle) {
  program.download(program.on(second, program.zeros(first, 1, 4)));
  Schedule schedule(std::move(program));
  EXPECT_NO_THROW(verify(schedule));
  schedule.waits[0] = {1};
  EXPECT_THAT(error_of<Error>([&] { verify(schedule); }), HasSubstr("deadlock"));
  schedule.waits[0] = schedule.waits[1] = {};
  EXPECT_THAT(error_of<Error>([&] { verify(schedule); }), HasSubstr("races"));
}

TEST_F(Programs, TheCheckerFindsTemporariesThatOverlap) {
  const Tensor one = program.zeros(first, 1, 4);
  program.add(Add{one, one, program.zeros(first, 1, 4)});
  Schedule schedule(std::move(program));
  schedule.offsets = {0, 0};
  EXPECT_THAT(error_of<Error>([&] { verify(schedule); }), HasSubstr("reused"));
}

TEST_F(Programs, CollectivesBetweenProcessesKeepTheirOrder) {
  std::vector<int> order;
  const Tensor slow = program.zeros(first, 1, 100'000);
  for (int i = 0; i < 100; ++i) program.add(Add{slow, slow, slow});
  add_action(
      slow, [&] { order.push_back(1); }, true);
  add_action(
      program.zeros(second, 1, 2), [&] { order.push_back(2); }, true);
  Executor().run(std::move(program));
  EXPECT_THAT(order, ElementsAre(1, 2));
}

TEST_F(Programs, AFailureStopsEveryDeviceAndLeavesThemUsable) {
  const Tensor tensor = program.zeros(first, 1, 2);
  add_action(tensor, [] { throw Error("the cause"); });
  add_action(program.on(second, tensor), [] { ADD_FAILURE() << "this ran after the failure"; });
  Executor executor;
  EXPECT_EQ(error_of<Error>([&] { executor.run(std::exchange(program, {})); }), "the cause");
  const auto result =
      program.download(program.on(second, program.upload_floats(first, std::vector{3.0F})));
  const Schedule done = executor.run(std::move(program));
  EXPECT_THAT(as_vector(result), ElementsAre(3));
}

TEST_F(Programs, AStalledDeviceIsNamedAndItsCallEndsOnceItAnswers) {
  program.traits.label = "decoder.1";
  std::latch answer(1);
  const Tensor tensor = program.zeros(second, 1, 2);
  add_action(tensor, [&] { answer.wait(); });
  add_action(program.on(first, tensor), [] { ADD_FAILURE() << "this ran after the stall"; });
  CallThread thread(/*stall_seconds=*/0.5);
  EXPECT_THAT(error_of<Stalled>([&] { thread.call([&] { Executor().run(std::move(program)); }); }),
              HasSubstr("cpu:1 (in decoder.1) made no progress"));
  const auto next_call = [&] { return error_of<Stalled>([&] { thread.call([] {}); }); };
  EXPECT_THAT(next_call(), HasSubstr("not ended"));
  answer.count_down();
  for (int tries = 0; tries < 6000 && next_call().starts_with("an earlier"); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(thread.call([] { return 3; }), 3);
}

TEST_F(Programs, AProgramWhoseDeviceNeverAnswersEndsWithItsOwnStatus) {
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  add_action(program.zeros(first, 1, 2),
             [] { std::this_thread::sleep_for(std::chrono::hours(1)); });
  const auto stall_and_exit = [&] {
    error_of<Stalled>([&] { CallThread(0.25).call([&] { Executor().run(std::move(program)); }); });
    std::exit(7);
  };
  EXPECT_EXIT(stall_and_exit(), testing::ExitedWithCode(7), "");
}

TEST_F(Programs, AMicroBatchsValuesTravelToEachDeviceInOneUpload) {
  const auto ids = program.download<int32_t>(program.upload(first, std::vector{1, 2, 3}));
  const auto other = program.download(program.upload_floats(second, std::vector{4.0F}));
  const auto floats = program.download(program.upload_floats(first, std::vector<float>(999, 5)));
  EXPECT_EQ(program.tasks().size(), 5) << "two uploads and three downloads";
  const Schedule done = Executor().run(std::move(program));
  EXPECT_THAT(as_vector(ids), ElementsAre(1, 2, 3));
  EXPECT_THAT(as_vector(other), ElementsAre(4));
  EXPECT_THAT(as_vector(floats), AllOf(testing::SizeIs(999), testing::Each(5)));
}

TEST_F(Programs, MixedTypesAreRefused) {
  const Tensor wide = program.zeros(first, 1, 4);
  const Tensor narrow = program.temporary(first, 1, 4, DataType::kBfloat16);
  EXPECT_THAT(error_of<Error>([&] {
                program.add(Add{wide, wide, narrow});
              }),
              HasSubstr("wrong type"));
}

TEST(Selection, ReadsListsAndSharesOutThreadsAndMemory) {
  const auto specs = select_devices(
      {.devices = "cpu:0-1, cpu:5", .threads = 4, .memory_limits = {kMiB, 2 * kMiB, 3 * kMiB}});
  ASSERT_EQ(specs.size(), 3);
  EXPECT_EQ(specs[2].name(), "cpu:5");
  EXPECT_THAT((std::array{specs[0].threads, specs[1].threads, specs[2].threads}),
              ElementsAre(2, 1, 1));
  EXPECT_EQ(specs[1].memory_limit, 2 * kMiB);
  const int64_t half = resources().memory / 2;
  EXPECT_NEAR(select_devices({.devices = "cpu:0", .memory_fraction = 0.01})[0].memory_limit,
              half / 50.0, 1);
  const DeviceSpec one_of_two = select_devices({.devices = "cpu:0", .local_count = 2})[0];
  EXPECT_EQ(one_of_two.memory_limit, one_of_two.memory_available);
  EXPECT_LT(one_of_two.memory_limit, half - 32 * kMiB);  // The process needs some too.
  EXPECT_GT(one_of_two.memory_limit, resources().free_memory / 4);
}

TEST(Selection, RefusesWhatIsNoDevice) {
  for (const char* list :
       {"", "gpu:0", "cpu:-1", "cpu:3-1", "cpu:0,", "cpu:0-99999", "cpu:0,cuda:0"}) {
    EXPECT_THAT(error_of([&] { select_devices({.devices = list}); }), HasSubstr("--devices"))
        << list;
  }
}

}  // namespace
}  // namespace nmt
