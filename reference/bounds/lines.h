// Maxima and scans of one line of elements. The result has as many planes as the stage needs of it.
#pragma once

#include "reference/bounds/planes.h"

namespace normcheck::formula {

struct Line {
  const Site& site;
  Stage stage;
  Run x;
  int64_t length;
  uint64_t place;  // tells it from the node's other lines
  Run second;      // as many elements as the result has, of a second operand
  int64_t results = 1;
};

// The first place of the largest number, or of a NaN.
int64_t place_of_maximum(const double* x, int64_t length);

void take_maximum(const Line& line, Run result);
void mark_winner(const Line& line, Run result);
void take_cumsum(const Line& line, Run result);
void take_cumprod(const Line& line, Run result);
// sorting.cpp
void take_order(const Line& line, Run result);
void take_ranked(const Line& line, Run result);

}  // namespace normcheck::formula
