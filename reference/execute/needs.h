// Which part of its operands a part of a node is made from. Tiles, threads and what is kept all follow from this.
#pragma once

#include "reference/bounds/planes.h"
#include "reference/execute/box.h"

namespace normcheck::formula {

// Some operands serve the simulation alone.
size_t operands_in(Stage stage, Term node);

// It has no volume if nothing is needed.
Box need_of(Term node, size_t operand, const Box& box);

// The least box that holds these elements, which are counted in the order of the rows.
Box box_around(const Shape& shape, int64_t first, int64_t count);

// The part of `source` that a window may put into the box. It is exact where each axis of the box has one of its own.
Box placed_within(const Window& window, Box source, const Box& box);

// Where two shapes with the same elements have the same number of them in some neighbouring axes.
struct AxisGroup {
  Axes of_result;
  Axes of_operand;
};
boost::container::static_vector<AxisGroup, kMostDimensions> groups_of(const Shape& result, const Shape& operand);

// The most elements that an operand may have to be made at once, with the rest of a tile.
int64_t most_at_once(Stage stage);

// How a node takes an operand that is too large for that: in so many pieces of this size, each made by itself.
struct Streaming {
  Extents piece;
  double count;
};
std::optional<Streaming> streaming_of(Stage stage, Term node, size_t operand, const Box& box, const Box& need);

// Whether two consumers are better served by one box that holds both their needs.
bool share_a_box(Stage stage, const Box& one, const Box& other);

// The sizes in which nodes go through their work, whether or not their operands are streamed.
Extents results_at_once(Stage stage, Term node, const Box& box);
inline constexpr int64_t kPanelColumns = 192;

// Whether the targets' elements at one place along their first axes need the inputs that have `rows` only there.
bool keeps_rows_apart(const Terms& targets, int64_t rows);

}  // namespace normcheck::formula
