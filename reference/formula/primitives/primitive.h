// What a graph is made of. Each primitive has its value, its own error and its gradient.
#pragma once

#include <optional>

#include "reference/formula/graph.h"

namespace normcheck::formula {

struct Evaluation;
struct Value;

// A bit for each operand of which a block of the result needs only the matching block; the others are needed whole.
using LocalOperands = unsigned;

struct Primitive {
  // Null if the result is the operand as it is.
  Value (*evaluate)(const Evaluation&);
  // What the gradient of the node adds to that of an operand. It may be null, or give null, where that is nothing.
  Term (*gradient)(Term node, size_t operand, Term gradient);
  // None if the result cannot be made in so many equal blocks, one after the other.
  std::optional<LocalOperands> (*split)(const Node&, int64_t blocks);
  bool only_selects = false;  // each element of the result is one of an operand, or zero
};

extern const Primitive kInput, kConstant, kSame, kView, kElementwise, kSum, kProduct;

// All that follow add nodes, and throw InputError for operands that do not fit. An axis may count from the end.

// elementwise.cpp
// A function of the table, on operands that are broadcast and promoted. Plain numbers give a plain number.
Term applied(std::string_view function, Terms operands);
Term cast(Term x, const Format& type);
// These serve a variation, and really round: by its function, and to the term's own type if it makes such roundings.
Term narrowed(Term x);
Term as_stored(Term x);
bool is_code_cast(Term term);
// It is flat between its jumps, so no gradient passes.
bool is_step(Term term);
bool only_selects(Term term);
bool is_call_of(Term term, std::string_view function);

// moves.cpp
Term input(Graph& graph, std::string name, const Format& type, Shape shape, int64_t stored_rows);
Term literal(Graph& graph, double number, const Format& type);
Term constant(Graph& graph, std::vector<double> numbers, const Format& type, Shape shape);
Term filled_like(Term x, double number);
Term detach(Term x);
// The same, where a kernel may compute it by another way than it does the rest, so that their errors need not cancel.
Term anew(Term x);
size_t axis_of(Term x, int64_t axis);
Window dense_window(const Shape& shape);
Term view(Term x, Window window);
// Zeros of this shape, to which x is added at the window.
Term place(Term x, Window window, Shape shape);
Term reshape(Term x, Shape shape);
Term broadcast(Term x, const Shape& shape);
Term permute(Term x, const Shape& axes);
Term transpose(Term x, int64_t first, int64_t second);
Term flip(Term x, int64_t axis);
// As Python's start:stop:step.
Window slice_of(const Shape& shape, size_t axis, int64_t start, int64_t stop, int64_t step);
Term concat(const Terms& parts, int64_t axis);
// As PyTorch's: before and after the last axis, then the one before it, and so on.
Term pad(Term x, const Shape& amounts, double value);
Term gather(Term x, Term index, int64_t axis);

// reductions.cpp. The axes stay, with a size of 1.
Term sum(Term x, const Shape& axes, double scale = 1);
Term mean(Term x, const Shape& axes, double correction = 0);
Term maximum(Term x, const Shape& axes);
Term argmax(Term x, const Shape& axes);
// 1 at the maximum and 0 elsewhere. Where several may be the maximum, each may be anything between.
Term winner(Term x, const Shape& axes);
Term cumsum(Term x, int64_t axis);
Term cumprod(Term x, int64_t axis);
// The same x, or with the terms left out that a variation leaves out of a sum along this axis.
Term as_summed(Term x, size_t axis);
// Finds means, variances and sums of exponentials, however they are spelt.
void assign_sum_roles(Graph& graph);

// product.cpp
Term matmul(Term a, Term b);

// windows.cpp. These work on as many of the last axes as `size` has numbers.
struct Sliding {
  Shape size;
  Shape stride;
  Shape padding;
  Shape dilation;
};
Term convolution(Term x, Term weight, Sliding sliding, int64_t groups);
Term transposed_convolution(Term x, Term weight, Sliding sliding, const Shape& output_padding, int64_t groups);
Term max_pool(Term x, Sliding sliding, bool rounds_up);
Term average_pool(Term x, Sliding sliding, bool rounds_up, bool counts_padding);

}  // namespace normcheck::formula
