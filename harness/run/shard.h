#pragma once

#include "harness/run/job.h"

namespace normcheck {

// One of several parts of a run that take about as long.
struct Shard {
  // "0/4". Throws InputError.
  static Shard parse(std::string_view text);
  [[nodiscard]] std::string text() const;
  // Its own among all the jobs. That depends on the jobs alone, and on no machine.
  [[nodiscard]] std::vector<Job> share_of(std::vector<Job> jobs) const;

  int index = 0;
  int count = 1;
};

}  // namespace normcheck
