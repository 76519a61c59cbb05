#pragma once

#include "reference/execute/needs.h"

namespace normcheck::formula {

// The time that this part of a node takes beside its operands, in units of about one element of a cheap function.
double cost_of(Stage stage, Term node, const Box& box);

// The time of all of a node in the screen, with what it is made from, up to scalars.
double cost_of_whole(Term root);

// The tile that stays in the cache, and for which little is made that other tiles make again.
Extents tile_for(Stage stage, Term root);

// The last whole tile of this size. Along a scan it is the one that needs most.
Box last_tile(const Shape& shape, const Extents& tile);

}  // namespace normcheck::formula
