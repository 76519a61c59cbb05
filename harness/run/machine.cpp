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

std::string output_of(const std::string& command) {
  std::FILE* pipe = popen(("exec 2>/dev/null; " + command).c_str(), "r");
  if (pipe == nullptr) return "";
  std::string output;
  std::array<char, 4096> piece{};
  while (const size_t size = std::fread(piece.data(), 1, piece.size(), pipe)) output.append(piece.data(), size);
  pclose(pipe);
  return output;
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
  return std::string(trim(output_of("git describe --always --dirty --abbrev=40 --exclude='*'")));
}

std::string uncommitted_python() {
  return output_of(
      "git diff --no-ext-diff HEAD -- ':/*.py'; git ls-files -zo --exclude-standard ':/*.py' | xargs -0r cat --");
}

}  // namespace normcheck
