// On made-up /proc and /sys trees.
#include "src/cpu/host.h"

#include <gmock/gmock.h>

#include <numeric>

#include "src/base/resources.h"
#include "src/base/units.h"
#include "tests/support/temp_folder.h"

namespace nmt::cpu {
namespace {

Cpus cpus_from(int first, int count) {
  Cpus cpus(count);
  std::iota(cpus.begin(), cpus.end(), first);
  return cpus;
}

class MadeUpHost : public testing::Test {
 protected:
  void write(const Path& file, const std::string& text) const {
    create_folders((root / file).parent_path());
    root.write(file, text + '\n');
  }
  void write(const Path& file, int64_t number) const { write(file, std::to_string(number)); }

  void join_version_2(const std::string& group) const {
    write("proc/self/cgroup", "0::" + group);
    write("proc/self/mountinfo",
          "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
          "30 22 0:26 / /sys/fs/cgroup rw shared:4 master:1 - cgroup2 cgroup2 rw,nsdelegate");
  }

  // The mounts show the group `top` and what lies below it.
  void join_version_1(const std::string& group, const std::string& top) const {
    write("proc/self/cgroup",
          fmt::format("5:cpuset:/other\n4:memory:{0}\n3:cpu,cpuacct:{0}\n0::/", group));
    write("proc/self/mountinfo",
          fmt::format("31 22 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
                      "32 22 0:28 {0} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
                      "33 22 0:29 {0} /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct",
                      top));
  }

  // CPUs n and n + `cores` are one core.
  void add_hyperthreads(int cores) const {
    for (const int cpu : cpus_from(0, 2 * cores)) {
      write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
            fmt::format("{},{}", cpu % cores, cpu % cores + cores));
    }
  }

  Host host(const Cpus& own = cpus_from(0, 16), const std::vector<Cpus>& others = {}) const {
    return survey(own, others, root.path());
  }

  TempFolder root;
};

TEST_F(MadeUpHost, HasTheLeastLimitOfItsGroupAndTheAncestors) {
  const int64_t physical = host().memory;
  join_version_2("/slurm/job:7/step");
  write("sys/fs/cgroup/slurm/job:7/step/memory.max", "max");
  write("sys/fs/cgroup/slurm/job:7/step/cpu.max", "max 100000");
  write("sys/fs/cgroup/slurm/other/memory.max", kMiB);
  EXPECT_EQ(host().memory, physical);
  EXPECT_EQ(host().cores, 16);
  write("sys/fs/cgroup/slurm/memory.max", 300 * kMiB);
  write("sys/fs/cgroup/slurm/job:7/memory.max", 200 * kMiB);
  write("sys/fs/cgroup/slurm/cpu.max", "250000 100000");
  write("sys/fs/cgroup/slurm/job:7/cpu.max", "800000 100000");
  EXPECT_EQ(host().memory, 200 * kMiB);
  EXPECT_EQ(host().cores, 3);
  write("sys/fs/cgroup/slurm/job:7/step/memory.high", 100 * kMiB);
  EXPECT_EQ(host().memory, 100 * kMiB);
}

TEST_F(MadeUpHost, ReadsVersion1) {
  join_version_1("/slurm/job", "/");
  write("sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes", "9223372036854771712");
  write("sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", 200 * kMiB);
  write("cg/cpu,cpuacct/slurm/job/cpu.cfs_quota_us", -1);
  write("cg/cpu,cpuacct/slurm/job/cpu.cfs_period_us", 100'000);
  write("cg/cpu,cpuacct/slurm/cpu.cfs_quota_us", 200'000);
  write("cg/cpu,cpuacct/slurm/cpu.cfs_period_us", 50'000);
  EXPECT_EQ(host().memory, 200 * kMiB);
  EXPECT_EQ(host().cores, 4);
}

TEST_F(MadeUpHost, FindsItsGroupInAContainer) {
  join_version_2("/");
  write("sys/fs/cgroup/memory.max", 200 * kMiB);
  EXPECT_EQ(host().memory, 200 * kMiB);

  join_version_1("/a\\x2db/c d/inner", "/a\\134x2db/c\\040d");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", 300 * kMiB);
  EXPECT_EQ(host().memory, 300 * kMiB);
  write("sys/fs/cgroup/memory/memory.stat", "rss 0\nhierarchical_memory_limit 262144000");
  EXPECT_EQ(host().memory, 250 * kMiB);
  write("sys/fs/cgroup/memory/inner/memory.limit_in_bytes", 100 * kMiB);
  EXPECT_EQ(host().memory, 100 * kMiB);
}

TEST_F(MadeUpHost, CountsWhatIsHeldButNotTheFileCache) {
  write("proc/self/status", "Name:\tnmt_train\nRssAnon:\t   32768 kB");
  EXPECT_EQ(host().free_memory, host().memory - 32 * kMiB);
  join_version_2("/pod");
  write("sys/fs/cgroup/pod/memory.max", 200 * kMiB);
  EXPECT_EQ(host().free_memory, 168 * kMiB);
  write("sys/fs/cgroup/pod/memory.stat",
        fmt::format("anon {}\nfile {}\nshmem {}", 48 * kMiB, 150 * kMiB, 16 * kMiB));
  EXPECT_EQ(host().free_memory, 136 * kMiB);
  EXPECT_EQ(host({0}, {{1}}).free_memory, 68 * kMiB);
  write("sys/fs/cgroup/pod/memory.stat", fmt::format("anon {}", 199 * kMiB));
  EXPECT_EQ(host().free_memory, 0);
}

TEST_F(MadeUpHost, DividesEachCoreAmongTheProcessesThatMayUseIt) {
  add_hyperthreads(64);
  const Cpus set = cpus_from(32, 16);
  EXPECT_EQ(host(cpus_from(0, 128)).cores, 64);
  EXPECT_EQ(host(set, {set, set, set}).cores, 4);
  EXPECT_EQ(host(set, {set, cpus_from(48, 16), cpus_from(48, 16)}).cores, 8);
  EXPECT_EQ(host(set, {cpus_from(0, 16), cpus_from(16, 16)}).cores, 16);
  EXPECT_EQ(host(set, {cpus_from(96, 16)}).cores, 8);  // The other has the sibling hyperthreads.
  EXPECT_EQ(host(cpus_from(0, 6), {cpus_from(0, 6), cpus_from(0, 6)}).cores, 2);
  EXPECT_EQ(host({0}, {{0}}).cores, 1);
}

}  // namespace
}  // namespace nmt::cpu
