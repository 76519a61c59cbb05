#pragma once

#include "reference/graph/graph.h"

namespace normcheck::formula {

// What holds of a node whatever the inputs are.
struct Facts {
  bool is_exact = false;        // no rounding has gone into it
  bool is_constant = false;     // nor any input
  bool is_nonnegative = false;  // whatever the roundings
  int64_t rows = 1;             // that the inputs behind it are stored in

  // These look ahead, through moves, choices, additions and products that are elementwise.
  const Format* stored_in = nullptr;  // its own 16-bit type, or else one that it is cast to
  bool is_result = false;             // it reaches a target so, and is not spread over a row on the way
  // What a clamp, a square or an eps keeps it between, whatever its error.
  double low = -kInfinity;
  double high = kInfinity;
  bool sums_exponentials = false;  // it is such a sum, moved or stored
};

// By the nodes' indices. Each node comes after its operands.
std::vector<Facts> facts_of(const Terms& nodes);

}  // namespace normcheck::formula
