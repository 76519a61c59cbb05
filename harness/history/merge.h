#pragma once

#include <map>

#include "harness/session/session.h"

namespace normcheck {

struct Merged {
  std::map<std::string, std::string> files;  // by their names
  std::string summary;
  Conclusion conclusion;
};

// The files of the whole run, from the folders of all its shards; or from that of a whole run, as a checked copy.
// Throws InputError that names what is missing, doubled, unfinished or from another run.
Merged merge(const std::vector<std::string>& folders);

}  // namespace normcheck
