#include "src/cpu/threads/thread_pool.h"

#include <gmock/gmock.h>

#include <latch>

namespace nmt::cpu {
namespace {

using testing::Each;

TEST(ThreadPool, DoesEachTaskOfEachLoopOnce) {
  for (const auto& [tasks, threads] : {std::pair(2, 2), {3, 1}, {2, 5}, {37, 3}}) {
    ThreadPool pool(threads);
    std::vector<int> done(tasks);
    for (int loop = 1; loop <= 2000; ++loop) {
      pool.run(tasks, [&](int64_t task, int) { ++done[task]; });
      ASSERT_THAT(done, Each(loop));
    }
  }
}

TEST(ThreadPool, WakesThreadsThatFellAsleep) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  std::latch all_inside(3);
  std::array<int, 3> threads{};
  pool.run(3, [&](int64_t task, int thread) {
    all_inside.arrive_and_wait();
    if (thread > 0) std::this_thread::sleep_for(std::chrono::milliseconds(30));
    threads[task] = thread;
  });
  EXPECT_THAT(threads, testing::ElementsAre(0, 1, 2));
}

TEST(ThreadPool, OthersTakeTheTasksOfAThreadThatIsHeldUp) {
  ThreadPool pool(2);
  std::latch others_done(9);
  pool.run(10, [&](int64_t task, int) {
    return task == 5 ? others_done.wait() : others_done.count_down();
  });
  EXPECT_TRUE(others_done.try_wait());
}

TEST(ThreadPool, PassesOnAFailureAndStaysUsable) {
  ThreadPool pool(2);
  const auto fail_in_second = [](int64_t task, int) {
    if (task == 1) throw std::bad_alloc();
  };
  EXPECT_THROW(pool.run(2, fail_in_second), std::bad_alloc);
  EXPECT_NO_THROW(pool.run(2, [](int64_t, int) {}));
}

TEST(Scratch, UsesABlockAgainOnlyOnceItIsGivenBack) {
  Arena arena;
  Scratch outer(arena);
  const std::byte* held = outer.take(100);
  const std::byte* first = Scratch(arena).take(1000);
  EXPECT_NE(first, held);
  EXPECT_EQ(Scratch(arena).take(10), first);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(first) % 64, 0U);
}

}  // namespace
}  // namespace nmt::cpu
