// These add nodes to a graph, and throw InputError for operands that do not fit. An axis may count from the end.
#pragma once

#include "reference/graph/graph.h"

namespace normcheck::formula {

// elementwise.cpp
// The type of a result, by PyTorch's rules.
const Format& promoted(const Terms& terms);
// A function of the table, on operands that are broadcast and promoted. Plain numbers give a plain number.
Term applied(std::string_view function, Terms operands);
// A function of the table that leaves x its type, unless it is given another.
Term marked(std::string_view function, Term x, const Format* grid = nullptr, const Format* type = nullptr);
Term cast(Term x, const Format& type);
// A cast to 16 bits only permits that rounding. This makes it.
Term rounded(Term x, const Format& type);
Term detach(Term x);

// bits.cpp
// The same bits as another type. If that is wider or narrower, the last axis shrinks or grows, with the low bits first.
Term bitcast(Term x, const Format& type);

// moves.cpp
Term input(Graph& graph, Source source, const Format& type, Shape shape);
Term literal(Graph& graph, double number, const Format& type);
Term constant(Graph& graph, std::vector<double> numbers, const Format& type, Shape shape);
// Of a constant that has just one.
double number_in(Term constant);
// A plain number becomes a tensor, and anything else stays.
Term as_tensor(Term x);
Term filled_like(Term x, double number);
size_t axis_of(Term x, int64_t axis);
Window whole_window(const Shape& shape);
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
// Zeros of this shape, into which x goes where the index says: by a scatter or a put.
Term scattered(Primitive how, Term x, Term index, int64_t axis, Shape shape);
Term patched(Term x, const Terms& parts, std::vector<Window> windows, bool adds = false);

// strides.cpp. A layout counts in the elements of a tensor, in the order of its rows.
struct Layout {
  Shape shape;
  Shape strides;
  int64_t offset;
};
// The layouts, which have the same strides, as windows into one shape of a tensor with so many elements.
std::pair<Shape, std::vector<Window>> windows_for(const std::vector<Layout>& layouts, int64_t elements);

// reductions.cpp. The axes stay, with a size of 1.
Term sum(Term x, const Shape& axes);
Term mean(Term x, const Shape& axes, double correction = 0);
Term maximum(Term x, const Shape& axes);
// The places of the first so many. With several axes, that is one.
Term order(Term x, const Shape& axes, int64_t count, Ranking ranking);
// The elements at those places.
Term ranked(Term x, int64_t axis, int64_t count, Ranking ranking);
// 1 at the maximum and 0 elsewhere. Where several may be the maximum, each may be anything between.
Term winner(Term x, const Shape& axes);
Term cumsum(Term x, int64_t axis);
Term cumprod(Term x, int64_t axis);

// A tensor seen as outer x length x inner. A reduction or a scan runs along the middle.
struct Lines {
  int64_t outer;
  int64_t length;
  int64_t inner;
};
Lines lines_in(std::span<const int64_t> shape, const Axes& axes);

// product.cpp
Term matmul(Term a, Term b);
// The x for which a @ x is b. Only the triangle of a is read, and with `is_unit` not its diagonal.
Term solve_triangular(Term a, Term b, bool is_upper, bool is_unit);

// windows.cpp. These work on as many of the last axes as `size` has numbers.
struct Sliding {
  Shape size;
  Shape stride;
  Shape padding;
  Shape dilation;
  int64_t winograd = 0;  // of a convolution: it may be Winograd's, with tiles of up to so many results
};
Term convolution(Term x, Term weight, Sliding sliding, int64_t groups);
Term transposed_convolution(Term x, Term weight, Sliding sliding, const Shape& output_padding, int64_t groups);
Term max_pool(Term x, Sliding sliding, bool rounds_up);
// Of each maximum, counted through the axes that are pooled.
Term max_pool_places(Term x, Sliding sliding, bool rounds_up);
Term average_pool(Term x, Sliding sliding, bool rounds_up, bool counts_padding);

}  // namespace normcheck::formula
