// Judging an output of a formula. The screen passes what it can, and only the simulation fails an element.
#pragma once

#include "harness/judge/output_judge.h"
#include "reference/description/tiles.h"

namespace normcheck {

// About this share of an output's tiles, among them always the first and the last, which have the ends of each axis.
struct TileSample {
  [[nodiscard]] std::vector<int64_t> among(int64_t all) const;

  double share = 1;
  uint64_t seed = 0;
};

// The judges are of one output of several kernels, and have seen nothing yet. Of a failing output, the simulation sees
// only as much as it takes to be sure. The results are the same on any number of threads.
void judge_in_two_stages(Tiles& tiles, const std::vector<OutputJudge*>& judges, const std::vector<Stored>& inputs,
                         int threads, const TileSample& sample);

}  // namespace normcheck
