// The nights on disk: runs, and the small files that are kept of them.
#pragma once

#include "harness/results/history/night.h"

namespace normcheck {

// All of these throw InputError.

struct Nights {
  std::vector<Night> nights;         // oldest first, and each once
  std::vector<std::string> damaged;  // why each file of a folder that could not be read was passed over
};

// The last so many. Each path is a run, a kept night, or a folder of either.
Nights read_nights(const std::vector<std::string>& paths, size_t most);
// Whether the folder has any kept night.
bool has_nights(const std::filesystem::path& folder);
// Adds it to a folder, as a file with the next number. Returns false, and adds nothing, if the folder has it already.
bool keep_night(const Night& night, const std::filesystem::path& folder);

}  // namespace normcheck
