#include "harness/run/machine.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "support/text.h"

namespace normcheck {
namespace {

// The value on the first line of a "key: value" file that starts with `key`.
std::string look_up(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return std::string(trim(line.substr(line.find(':', key.size() - 1) + 1)));
  }
  return "";
}

// The tightest limit on this process's control group and on those above it.
double group_memory_limit() {
  double least = 1e300;
  const auto include = [&](const std::filesystem::path& file) {
    double limit = 0;
    if (std::ifstream(file) >> limit) least = std::min(least, limit);
  };
  include("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  std::filesystem::path group = "/sys/fs/cgroup";
  include(group / "memory.max");
  for (const auto& part : std::filesystem::path(look_up("/proc/self/cgroup", "0::")).relative_path()) {
    include((group /= part) / "memory.max");
  }
  return least;
}

}  // namespace

int available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

double available_memory() {
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  const double free = 1024 * std::strtod(look_up("/proc/meminfo", "MemAvailable").c_str(), nullptr);
  return std::min({free > 0 ? free : 1e300, group_memory_limit(), static_cast<double>(address_space.rlim_cur)});
}

std::string cpu_name() { return look_up("/proc/cpuinfo", "model name"); }

std::string system_name() {
  utsname system{};
  uname(&system);
  return fmt::format("{} {}", system.sysname, system.machine);
}

std::string current_commit() {
  std::FILE* git = popen("git describe --always --dirty --abbrev=40 --exclude='*' 2>/dev/null", "r");
  if (git == nullptr) return "";
  std::array<char, 128> line{};
  const bool read = std::fgets(line.data(), line.size(), git) != nullptr;
  pclose(git);
  return read ? std::string(trim(line.data())) : "";
}

}  // namespace normcheck
