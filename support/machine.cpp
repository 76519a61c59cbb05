#include "support/machine.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "support/interrupt.h"
#include "support/process.h"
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

double address_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  return static_cast<double>(limit.rlim_cur);
}

// Empty outside a checkout. An interrupt just now must not cost a run its files.
std::string ask_git(const std::string& command) {
  try {
    return run_program({"/bin/sh", "-c", command}).output;
  } catch (const Interrupted&) {
    return "";
  }
}

}  // namespace

int available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

double group_memory_limit(const std::filesystem::path& root) {
  double least = 1e300;
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is NUMBER:CONTROLLERS:PATH. Version 2 has one, with no controllers.
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = split(line, ':');
    if (fields.size() < 3 || !(fields[1].empty() || contains(split(fields[1], ','), "memory"))) continue;
    std::filesystem::path group = root / "sys/fs/cgroup" / fields[1];
    for (const auto& part : "." / std::filesystem::path(fields[2]).relative_path()) {
      double limit = 0;
      group /= part;
      if (std::ifstream(group / (fields[1].empty() ? "memory.max" : "memory.limit_in_bytes")) >> limit)
        least = std::min(least, limit);
    }
  }
  return least;
}

double available_memory() {
  const double free = 1024 * std::strtod(look_up("/proc/meminfo", "MemAvailable").c_str(), nullptr);
  return std::min({free > 0 ? free : 1e300, group_memory_limit("/"), address_limit()});
}

std::string cpu_name() { return look_up("/proc/cpuinfo", "model name"); }

std::vector<std::string> instruction_sets() {
  return split(look_up("/proc/cpuinfo", "flags") + look_up("/proc/cpuinfo", "Features"), ' ');
}

double memory_in_use() {
  static const bool counts_addresses = address_limit() < 1e15;
  static const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);  // kept open, since each call asks twice
  std::array<char, 128> pages{};
  if (pread(file, pages.data(), pages.size() - 1, 0) <= 0) return 0;
  return std::stod(split(pages.data(), ' ').at(counts_addresses ? 0 : 1)) * getpagesize();
}

std::string system_name() {
  utsname system{};
  uname(&system);
  return fmt::format("{} {}", system.sysname, system.machine);
}

std::string current_commit() { return ask_git("git describe --always --dirty --abbrev=40 --exclude='*'"); }

std::string uncommitted_python() {
  return ask_git(
      "git diff --no-ext-diff HEAD -- ':/*.py'; git ls-files -zo --exclude-standard ':/*.py' | xargs -0r cat --");
}

}  // namespace normcheck
