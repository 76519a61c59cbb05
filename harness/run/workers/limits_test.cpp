#include <gtest/gtest.h>

#include <fstream>

#include "support/machine.h"
#include "support/text.h"

namespace normcheck {
namespace {

double limit_with(const Settings& files) {
  const std::filesystem::path root = testing::TempDir() + "groups-" + std::to_string(getpid());
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  const double limit = group_memory_limit(root);
  std::filesystem::remove_all(root);
  return limit;
}

TEST(MemoryLimit, IsTheTightestOnTheWayToTheGroupInEitherVersion) {
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "5:cpu,cpuacct:/\n4:memory:/slurm/uid_1/job_7/step_0\n"},
                        {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712"},
                        {"sys/fs/cgroup/memory/slurm/uid_1/job_7/memory.limit_in_bytes", "1000"},
                        {"sys/fs/cgroup/memory/slurm/uid_1/job_7/step_0/memory.limit_in_bytes", "2000"}}),
            1000);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "0::/a/b\n"},
                        {"sys/fs/cgroup/a/memory.max", "max"},
                        {"sys/fs/cgroup/a/b/memory.max", "500"}}),
            500);
  // A container sees its own group at the top.
  EXPECT_EQ(limit_with(
                {{"proc/self/cgroup", "4:memory:/docker/1f\n"}, {"sys/fs/cgroup/memory/memory.limit_in_bytes", "300"}}),
            300);
}

}  // namespace
}  // namespace normcheck
