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
};

void take_maximum(const Line& line, Run result);
void take_argmax(const Line& line, Run result);
void mark_winner(const Line& line, Run result);
void take_cumsum(const Line& line, Run result);
void take_cumprod(const Line& line, Run result);

// Whether a sound kernel may find the maximum at this place.
bool may_be_maximum(Run x, int64_t length, int64_t place);

}  // namespace normcheck::formula
