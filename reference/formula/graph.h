// A formula for given sizes and types: nodes that each apply one primitive to earlier ones.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "reference/bound/contract.h"
#include "reference/description/option.h"
#include "reference/description/problem.h"
#include "reference/formats/format.h"
#include "reference/formula/variation.h"

namespace normcheck::formula {

class Graph;
struct Function;
struct Node;
struct Primitive;
using Term = const Node*;
using Terms = std::vector<Term>;

// Stored as bytes that are 0 or 1.
const Format& boolean();
// Of the types that a formula can name. Throws InputError.
const Format& type_named(std::string_view name);
std::vector<std::string> type_names();
inline bool is_float(const Format& type) { return type.encoding != Encoding::integer; }
inline bool is_16_bits(const Format& type) { return is_float(type) && type.bytes == 2; }

int64_t elements_of(std::span<const int64_t> shape);
// Throws InputError for a tensor that is empty or vast.
void require_fair_size(const Shape& shape);

// A tensor seen as outer x length x inner. A reduction or a scan runs along the middle.
struct Lines {
  int64_t length = 1;
  int64_t inner = 1;
};

// Where the elements of one tensor lie in another.
struct Window {
  Shape shape;
  Shape strides;
  int64_t offset = 0;
};

// Sums that kernels take in ways of their own.
enum class SumRole { plain, centre, variance, exponentials };

struct Node {
  [[nodiscard]] int64_t size() const { return elements_of(shape); }
  [[nodiscard]] int64_t rank() const { return std::ssize(shape); }

  const Primitive* primitive;
  Terms operands;
  Shape shape;
  const Format* type;
  const Format* stored = nullptr;  // a kernel may round the result to this
  bool is_literal = false;         // a plain number, which takes the type of what it meets
  bool is_exact = false;           // no arithmetic has gone into it
  bool is_nonnegative = false;     // whatever the roundings

  // What the primitive needs to know.
  const Function* function = nullptr;
  std::string input;
  std::vector<double> numbers;
  double scale = 1;
  Lines lines;
  Window window;
  SumRole role = SumRole::plain;

  // A function with a gradient of its own sends that to its argument, and nothing to the operands.
  Term argument = nullptr;
  std::function<Term(Term gradient)> own_gradient;

  Graph* graph = nullptr;
  size_t index = 0;
  int line = 0;  // of the formula
};

class Graph {
 public:
  static constexpr size_t kMostNodes = 20'000;

  // The contract says which results may be stored in 16 bits.
  explicit Graph(const Format& dtype, const Contract& contract = {}, Variation variation = {})
      : dtype(dtype),
        variation(std::move(variation)),
        rounds_steps(contract.steps_rounded || contract.eager),
        eager_(contract.eager && is_16_bits(dtype) ? &dtype : nullptr) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // These throw InputError for an unfair size, and for too many nodes.
  Term add(Node node);
  // For a node that does arithmetic, and so rounds where its type has 16 bits.
  Term add_arithmetic(Node node);

  Node& edit(Term term) { return nodes_[term->index]; }
  [[nodiscard]] const std::deque<Node>& nodes() const { return nodes_; }
  [[nodiscard]] bool varies(Variation::Kind kind) const {
    return variation.kind == kind && (variation.line == line || variation.line == 0);
  }

  const Format& dtype;
  const Variation variation;
  const bool rounds_steps;
  bool is_for_gradient = false;
  int line = 0;  // that new nodes belong to

 private:
  const Format* eager_;
  std::deque<Node> nodes_;
};

// The type of a result, by PyTorch's rules.
const Format& promoted(const Terms& terms);
// The targets and all that they are made from, each after its operands.
Terms needed_for(const Terms& targets);
// The same values before their last rounding, which the judge makes itself.
Term before_last_rounding(Term output);

}  // namespace normcheck::formula
