// Plans for CPU devices in a small container.
#include <gmock/gmock.h>

#include "nmt/planning/planning.h"
#include "src/base/units.h"
#include "tests/support/messages.h"
#include "tests/support/model_checks.h"

namespace nmt::testing {
namespace {

class SmallHost : public ::testing::Test {
 protected:
  SmallHost() {
    Draw draw{1};
    workload.model = random_model(draw);
    devices[0].memory_limit = devices[0].memory_available = 16 * kMiB;
  }

  Workload workload{.optimizer = Optimizer::kAdam,
                    .typical_batch = {.sentences = 512, .source_length = 3, .target_length = 3}};
  std::vector<DeviceSpec> devices = first_devices(1);
};

TEST_F(SmallHost, HasNoRoomToRecordManyMicroBatches) {
  const PlanRequest many{.layout = {.micro_batches = 512}};
  EXPECT_THAT(error_of<OutOfMemory>([&] { place(workload, devices, many); }),
              ::testing::AllOf(::testing::HasSubstr("leave out --replicas"),
                               ::testing::HasSubstr("a machine, container or job with")));
  devices[0].memory_available = kGiB;  // A cap is on the pool alone.
  EXPECT_EQ(place(workload, devices, many).plan.micro_batches, 512);
}

TEST_F(SmallHost, TakesFewerInstead) {
  EXPECT_LT(place(workload, devices, {}).plan.micro_batches, 64);
}

}  // namespace
}  // namespace nmt::testing
