// Which part of its operands a part of a node is made from. Tiles, threads and what is kept all follow from this.
#pragma once

#include "reference/bounds/planes.h"
#include "reference/execute/box.h"

namespace normcheck::formula {

// Some operands serve the simulation alone.
size_t operands_in(Stage stage, Term node);

// The node and those that it is made from, from the node on backwards, up to `most` of them. It does not go past one
// for which `ends` holds.
Terms cone_of(Stage stage, Term root, size_t most, const std::function<bool(Term)>& ends);

inline constexpr size_t kNear = 256;  // nodes that count for a choice of sizes

// It has no volume if nothing is needed.
Box need_of(Term node, size_t operand, const Box& box);

Box with_whole_lines(Box box, const Axes& axes, const Shape& shape);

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
// A product reads all of its second operand for however few rows, so the screen takes more at once along the lines of
// one: for a norm after a linear layer, or a softmax of logits.
bool reduces_product(Stage stage, Term node);
inline constexpr int64_t kMostOfProduct = 1 << 20;
// The elements in a piece of a sum's terms.
int64_t terms_at_once(Stage stage, Term sum);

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
