#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace normcheck {

// What this process may use, within the limits of its container.
int available_cores();
double available_memory();
// The tightest limit on its control group and on those above it, by the files below `root`.
double group_memory_limit(const std::filesystem::path& root);
// What it has of its memory: resident bytes, or addresses where those are limited.
double memory_in_use();

std::string cpu_name();
// As /proc/cpuinfo spells them.
std::vector<std::string> instruction_sets();
std::string system_name();

// The commit of the repository around the working directory, with "-dirty" if it has changes; empty if there is none.
std::string current_commit();
// How the Python files of that checkout differ from the commit.
std::string uncommitted_python();

}  // namespace normcheck
