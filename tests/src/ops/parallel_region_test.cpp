#include <gmock/gmock.h>

#include <thread>

#include "src/cpu/loops.h"

namespace nmt::cpu {
namespace {

using testing::Each;

// On a new thread, whose OpenMP settings end with it.
void in_region(int shares, int threads, const std::function<void()>& work) {
  std::jthread([&] {
    omp_set_num_threads(shares);
    ParallelRegion::keep_open(threads, work);
    EXPECT_EQ(ParallelRegion::current, nullptr);
  }).join();
}

TEST(ParallelRegion, DoesEachShareOfEachLoopOnce) {
  for (const auto& [shares, threads] : {std::pair(2, 2), {3, 1}, {5, 3}}) {
    std::vector<int> done(shares);
    in_region(shares, threads, [&] {
      for (int loop = 1; loop <= 200; ++loop) {
        for_each_share(true, [&](int share, int) { ++done[share]; });
        ASSERT_THAT(done, Each(loop));
      }
    });
  }
}

TEST(ParallelRegion, WakesThreadsThatFellAsleep) {
  std::array<std::thread::id, 2> threads;
  in_region(2, 2, [&] {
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

TEST(ParallelRegion, PassesOnAThreadsFailure) {
  const auto fail_in_second_share = [] {
    omp_set_num_threads(2);
    for_each_share(true, [](int share, int) {
      if (share == 1) throw std::bad_alloc();
    });
  };
  EXPECT_THROW(ParallelRegion::keep_open(2, fail_in_second_share), std::bad_alloc);
  EXPECT_EQ(ParallelRegion::current, nullptr);
}

}  // namespace
}  // namespace nmt::cpu
