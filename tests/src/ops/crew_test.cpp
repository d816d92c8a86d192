#include <gmock/gmock.h>

#include <thread>

#include "src/cpu/loops.h"

namespace nmt::cpu {
namespace {

using testing::Each;

// On a new thread, whose OpenMP settings end with it.
void with_crew(int shares, int members, const std::function<void()>& work) {
  std::jthread([&] {
    omp_set_num_threads(shares);
    Crew::stand_by(members, work);
    EXPECT_EQ(Crew::current, nullptr);
  }).join();
}

TEST(Crew, DoesEachShareOfEachLoopOnce) {
  for (const auto& [shares, members] : {std::pair(2, 2), {3, 1}, {5, 3}}) {
    std::vector<int> done(shares);
    with_crew(shares, members, [&] {
      for (int loop = 1; loop <= 200; ++loop) {
        for_each_share(true, [&](int share, int) { ++done[share]; });
        ASSERT_THAT(done, Each(loop));
      }
    });
  }
}

TEST(Crew, WakesMembersThatFellAsleep) {
  std::array<std::thread::id, 2> threads;
  with_crew(2, 2, [&] {
    const auto nap = [] { std::this_thread::sleep_for(std::chrono::milliseconds(30)); };
    nap();
    for_each_share(true, [&](int share, int) {
      if (share == 1) nap();
      threads[share] = std::this_thread::get_id();
    });
    nap();
  });
  EXPECT_THAT(threads, Each(testing::Ne(std::thread::id())));
  EXPECT_NE(threads[0], threads[1]);
}

TEST(Crew, PassesOnAMembersFailure) {
  const auto fail_in_second_share = [] {
    omp_set_num_threads(2);
    for_each_share(true, [](int share, int) {
      if (share == 1) throw std::bad_alloc();
    });
  };
  EXPECT_THROW(Crew::stand_by(2, fail_in_second_share), std::bad_alloc);
  EXPECT_EQ(Crew::current, nullptr);
}

}  // namespace
}  // namespace nmt::cpu
