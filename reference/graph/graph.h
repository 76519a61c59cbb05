// A formula for given sizes and types: nodes that each apply one primitive to earlier ones.
#pragma once

#include <deque>
#include <memory>
#include <variant>

#include "reference/graph/types.h"

namespace normcheck::formula {

class Graph;
struct Function;
struct Node;
using Term = const Node*;
using Terms = std::vector<Term>;

// Each with its attribute, if it has one.
enum class Primitive {
  input,         // Source
  constant,      // Table
  same,          // the operand in another shape or type
  view,          // Window: some elements of the operand
  place,         // Window: zeros, to which the operand is added
  patch,         // Patches: the first operand, into which the others are written
  concat,        // Axes
  gather,        // Axes: the elements of the first operand that the second names
  scatter,       // Axes: zeros, to which the first operand is added where the second says. A third is as a product's
  put,           // Axes: the same, but the last that goes to a place stays
  function,      // Call
  sum,           // Axes. A variance has a second operand, which is the x of its terms (x - mean)^2
  maximum,       // Axes
  order,         // Axes: the places of the largest elements. A second operand has a kernel's own, or -1
  ranked,        // Axes: the elements of the first operand in the order that the second is
  winner,        // Axes: 1 at the maximum and 0 elsewhere
  cumsum,        // Axes
  cumprod,       // Axes
  product,       // Unit: of matrices in batches. A third operand is added to it later, and may start its sums
  own_gradient,  // Rule: the first operand, whose gradient goes to the second
};

struct Source {
  bool operator==(const Source&) const = default;

  std::string name;
  int64_t cols;       // of a row as it is stored
  bool hands_on_nan;  // a NaN in it must come out
};

struct Table {
  bool operator==(const Table& other) const;

  std::shared_ptr<const std::vector<double>> numbers;
  bool is_literal = false;  // a plain number, which takes the type of what it meets
};

// Where the elements of one tensor lie in another. A step along its axis i is steps[i] steps along the other's axes[i].
struct Window {
  bool operator==(const Window&) const = default;

  Shape shape;
  Shape axes;
  Shape steps;
  Shape origin;  // the place of its first element, along each axis of the other
};

// Where each further operand goes. Those that overwrite do not overlap.
struct Patches {
  bool operator==(const Patches&) const = default;

  std::shared_ptr<const std::vector<Window>> windows;
  bool adds = false;
};

struct Ranking {
  bool operator==(const Ranking&) const = default;

  bool is_ascending = false;
  bool is_stable = false;  // equal elements keep their order
  bool is_sorted = true;   // if not, only which elements are chosen counts
  int turn = -1;           // from 0 on: one way to settle all near ties, which are then in no doubt
};
inline constexpr int kTurns = 4;

// Sums that kernels take in ways of their own.
enum class SumRole { plain, centre, variance, covariance, exponentials };

// Terms are added up in blocks in f32, the blocks of each part in a narrow type, and the parts in f32 again.
struct NarrowOrder {
  bool operator==(const NarrowOrder&) const = default;

  const Format* type = nullptr;
  size_t block = 1;
  size_t parts = 1;
  bool rounds_blocks = false;
};

// Neighbouring axes. A reduction leaves them with a size of 1, and an order with as many as it takes.
struct Axes {
  bool operator==(const Axes&) const = default;

  size_t first = 0;
  size_t count = 1;
  double divisor = 0;  // of a mean
  SumRole role = SumRole::plain;
  Ranking ranking;
  NarrowOrder order;  // of a sum that imitates a kernel's, if it has a type
};

struct Call {
  bool operator==(const Call&) const = default;

  const Function* function;
  const Format* grid;  // that it rounds or wraps to, if it does
};

// How a matrix unit may add products up. With 0 bits, only f32 additions may.
struct Unit {
  bool operator==(const Unit&) const = default;

  int64_t sum_bits = 0;
  bool is_tf32 = false;
};

// A gradient in the language, of x, y, g and axis.
struct Rule {
  bool operator==(const Rule&) const = default;

  std::string_view text;
  Shape axes;
};

struct Node {
  [[nodiscard]] int64_t size() const { return elements_of(shape); }
  [[nodiscard]] int64_t rank() const { return std::ssize(shape); }
  template <class Attribute>
  [[nodiscard]] const Attribute& as() const {
    return std::get<Attribute>(attribute);
  }

  Primitive primitive;
  Terms operands;
  Shape shape;
  const Format* type;
  std::variant<std::monostate, Source, Table, Window, Patches, Axes, Call, Unit, Rule> attribute;

  Graph* graph = nullptr;
  size_t index = 0;
  int line = 0;  // of the formula
};

// It owns nodes, which never change. A pass adds new ones, so what counts is what some targets need.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // An empty tensor is a constant, and nothing is made from one, so no pass meets any. Throws InputError for an unfair
  // size, and for too many nodes.
  Term add(Node node);
  [[nodiscard]] const std::deque<Node>& nodes() const { return nodes_; }

  int line = 0;  // that new nodes belong to
  size_t most_nodes = 2'000'000;

 private:
  std::deque<Node> nodes_;
};

// The targets and all that they are made from, each after its operands.
Terms needed_for(const Terms& targets);

bool is_literal(Term term);
bool is_call_of(Term term, std::string_view function);
// Its elements are those of its one operand, or zeros, whatever their values.
bool is_move(Term term);
// What those elements are taken from; or the term itself.
Term before_moves(Term term);
// Each element of the result is one of an operand, its negative, or zero.
bool only_selects(Term term);
// It rounds, if it works on floats.
bool is_arithmetic(Term term);
// Some of its places are the same.
bool may_overlap(const Window& window);
// It stands still along an axis.
bool repeats(const Window& window);

}  // namespace normcheck::formula
