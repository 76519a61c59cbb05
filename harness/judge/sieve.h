#pragma once

#include "reference/description/reference.h"
#include "reference/formats/grid.h"

namespace normcheck {

// The worst of an output so far.
struct Records {
  double score;
  double ulps;
  double distance;
};

// True only if no element breaks a record, and all are finite. Nearly all of a large output is so, and this tells
// without a division or a branch.
bool is_unremarkable(Grid grid, const double* got, const Expected& expected, Records records);

}  // namespace normcheck
