#pragma once

#include <string>

namespace normcheck {

// What this process may use, within the limits of its container.
int available_cores();
double available_memory();

std::string cpu_name();
std::string system_name();

// The commit of the repository around the working directory, with "-dirty" if it has changes; empty if there is none.
std::string current_commit();
// How the Python files of that checkout differ from the commit.
std::string uncommitted_python();

}  // namespace normcheck
