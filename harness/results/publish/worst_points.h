// Curves of the score, thinned so that a page can hold them whatever the size of the run.
#pragma once

#include "harness/results/groups.h"

namespace normcheck {

// `kept` may be null.
void keep_worse(const AccuracyRow*& kept, const AccuracyRow* row);

// Where a row lies on a chart's x axis: at 0 or beyond, or kNoFigure if it has no place there.
using Abscissa = double (*)(const AccuracyRow&);
double width_of(const AccuracyRow& row);
double offset_of(const AccuracyRow& row);  // without its sign; 0 for normal inputs

// For each group, the worst decided row in each stretch of the axis, from left to right. The stretches are equal on a
// log scale, and as fine as `most` points in all allow.
std::vector<std::vector<const AccuracyRow*>> worst_points(const std::vector<Group>& groups, Abscissa x, size_t most);

}  // namespace normcheck
