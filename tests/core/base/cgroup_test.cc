#include "core/base/cgroup.h"

#include <gtest/gtest.h>

#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

class Cgroup : public ::testing::Test {
 protected:
  void put(const std::string& name, std::string_view content) const {
    make_folder((root_ / name).parent_path());
    root_.write(name, content);
  }
  std::optional<Index> cores() const { return cgroup_cpu_limit(root_ / ""); }
  std::optional<Index> bytes() const { return cgroup_memory_limit(root_ / ""); }

 private:
  TempFolder root_;
};

TEST_F(Cgroup, WithoutItsFilesThereIsNoLimit) {
  EXPECT_EQ(cores(), std::nullopt);
  EXPECT_EQ(bytes(), std::nullopt);
}

TEST_F(Cgroup, Version2TakesTheLeastOverTheAncestors) {
  put("proc/self/cgroup", "0::/job/step:0/task\n");
  put("proc/self/mountinfo",
      "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
      "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  put("sys/fs/cgroup/job/step:0/task/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/job/step:0/task/memory.max", "max\n");
  put("sys/fs/cgroup/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(cores(), std::nullopt);
  EXPECT_EQ(bytes(), std::nullopt);

  put("sys/fs/cgroup/job/cpu.max", "125000 50000\n");
  put("sys/fs/cgroup/job/memory.max", "8000000000\n");
  put("sys/fs/cgroup/job/step:0/cpu.max", "600000 100000\n");
  put("sys/fs/cgroup/job/step:0/memory.max", "5000000000\n");
  EXPECT_EQ(cores(), 3);
  EXPECT_EQ(bytes(), 5'000'000'000);
}

TEST_F(Cgroup, Version1HasAHierarchyForEachController) {
  put("proc/self/cgroup", "5:cpuset:/set\n4:memory:/a/b\n3:cpu,cpuacct:/c\n0::/\n");
  put("proc/self/mountinfo",
      "31 30 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
      "32 30 0:28 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
      "33 30 0:29 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
      "34 30 0:30 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n");
  put("sys/fs/cgroup/cpu,cpuacct/c/cpu.cfs_quota_us", "-1\n");
  put("sys/fs/cgroup/cpu,cpuacct/c/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/memory/a/b/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(cores(), std::nullopt);
  EXPECT_EQ(bytes(), std::nullopt);

  put("sys/fs/cgroup/cpu,cpuacct/c/cpu.cfs_quota_us", "200000\n");
  put("sys/fs/cgroup/memory/a/memory.limit_in_bytes", "1048576\n");
  EXPECT_EQ(cores(), 2);
  EXPECT_EQ(bytes(), 1 << 20);
}

TEST_F(Cgroup, AContainerMayHaveOnlyItsOwnPartMounted) {
  put("proc/self/cgroup", "4:memory:/docker/a b\n");
  put("proc/self/mountinfo",
      "33 30 0:30 /docker/other /mnt rw - cgroup cgroup rw,memory\n"
      "34 30 0:30 /docker/a\\040b /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n");
  put("mnt/memory.limit_in_bytes", "4096\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n");
  EXPECT_EQ(bytes(), 8192);
}

}  // namespace
}  // namespace troupe::test
