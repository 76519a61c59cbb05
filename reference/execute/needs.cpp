#include "reference/execute/needs.h"

#include <map>
#include <ranges>
#include <set>

#include "reference/bounds/orders.h"
#include "reference/graph/build.h"
#include "support/products/multiply.h"

namespace normcheck::formula {
namespace {

int64_t floor_of(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

// The least and the largest place that a part of a window has along one axis of the other tensor.
std::pair<int64_t, int64_t> reach_of(const Window& window, const Box& part, size_t axis) {
  std::pair<int64_t, int64_t> ends(window.origin[axis], window.origin[axis]);
  for (size_t i = 0; i < part.rank(); ++i) {
    if (std::cmp_not_equal(window.axes[i], axis)) continue;
    const auto [low, high] = std::minmax({part.start[i] * window.steps[i], (part.end(i) - 1) * window.steps[i]});
    ends = {ends.first + low, ends.second + high};
  }
  return ends;
}

Box viewed(const Window& window, const Box& box) {
  Box need{Extents(window.origin.size()), Extents(window.origin.size())};
  for (size_t axis = 0; axis < need.rank(); ++axis) {
    const auto [low, high] = reach_of(window, box, axis);
    need.start[axis] = low;
    need.size[axis] = high - low + 1;
  }
  return need;
}

Box reshaped(const Shape& result, const Shape& operand, const Box& box) {
  Box need = Box::whole(operand);
  for (const auto& [ours, theirs] : groups_of(result, operand)) {
    int64_t first = 0;
    int64_t last = 0;
    for (size_t axis = ours.first; axis < ours.first + ours.count; ++axis) {
      first = first * result[axis] + box.start[axis];
      last = last * result[axis] + box.end(axis) - 1;
    }
    const auto sizes = std::span(operand).subspan(theirs.first, theirs.count);
    const Extents from = coordinates_of(first, sizes);
    const Extents to = coordinates_of(last, sizes);
    for (size_t i = 0; i < sizes.size() && (i == 0 || from[i - 1] == to[i - 1]); ++i) {
      need.start[theirs.first + i] = from[i];
      need.size[theirs.first + i] = to[i] - from[i] + 1;
    }
  }
  return need;
}

Box of_part(Term concat, size_t operand, const Box& box) {
  const size_t axis = concat->as<Axes>().first;
  int64_t start = box.start[axis];
  for (size_t i = 0; i < operand; ++i) start -= concat->operands[i]->shape[axis];
  return box.with(axis, start, box.size[axis]).within(Box::whole(concat->operands[operand]->shape));
}

double ratio(const Box& whole, const Extents& piece) {
  return static_cast<double>(whole.volume()) / static_cast<double>(elements_of(span_of(piece)));
}

bool goes_along_lines(Term node) {
  using enum Primitive;
  return contains(std::array{sum, maximum, order, ranked, winner, cumsum, cumprod}, node->primitive);
}

Streaming of_product(Stage stage, Term node, size_t operand, const Box& box, const Box& need) {
  const Extents results = results_at_once(stage, node, box);
  const int64_t terms = std::min(node->operands[0]->shape[2], kPanelTerms);
  const Extents piece = operand == 0   ? Extents{1, results[1], terms}
                        : operand == 1 ? Extents{1, terms, std::min(results[2], kPanelColumns)}
                                       : results;
  const size_t other = operand == 0 ? 2 : 1;
  const int64_t passes = operand == 2 ? 1 : (box.size[other] + results[other] - 1) / results[other];
  return {piece, ratio(need, piece) * static_cast<double>(passes)};
}

}  // namespace

size_t operands_in(Stage stage, Term node) {
  if (stage == Stage::simulation) return node->operands.size();
  if (node->primitive == Primitive::sum) return 1;
  return node->primitive == Primitive::product || node->primitive == Primitive::scatter ? 2 : node->operands.size();
}

boost::container::static_vector<AxisGroup, kMostDimensions> groups_of(const Shape& result, const Shape& operand) {
  boost::container::static_vector<AxisGroup, kMostDimensions> groups;
  for (size_t i = 0, j = 0;;) {
    while (i < result.size() && result[i] == 1) ++i;
    while (j < operand.size() && operand[j] == 1) ++j;
    if (i == result.size()) return groups;
    const auto [first, other_first] = std::pair(i, j);
    for (int64_t ours = result[i++], theirs = operand[j++]; ours != theirs;)
      ours < theirs ? ours *= result[i++] : theirs *= operand[j++];
    groups.push_back({{first, i - first}, {other_first, j - other_first}});
  }
}

Box with_whole_lines(Box box, const Axes& axes, const Shape& shape) {
  for (size_t axis = axes.first; axis < axes.first + axes.count; ++axis) box = box.with(axis, 0, shape[axis]);
  return box;
}

Box box_around(const Shape& shape, int64_t first, int64_t count) {
  return reshaped({elements_of(shape)}, shape, {{first}, {count}});
}

Box placed_within(const Window& window, Box source, const Box& box) {
  for (size_t i = 0; i < source.rank(); ++i) {
    if (source.size[i] == 1) continue;
    const auto axis = static_cast<size_t>(window.axes[i]);
    const int64_t step = window.steps[i];
    const auto [low, high] = reach_of(window, source.with(i, 0, 1), axis);
    // Its own step must lie between these.
    const auto [least, most] = std::pair(box.start[axis] - high, box.end(axis) - 1 - low);
    const int64_t first = -floor_of(-(step > 0 ? least : most), step);
    const int64_t last = floor_of(step > 0 ? most : least, step);
    source = source.within(source.with(i, first, last - first + 1));
    if (source.size[i] == 0) return source;
  }
  return viewed(window, source).within(box).volume() == 0 ? Box{{0}, {0}} : source;
}

Box need_of(Term node, size_t operand, const Box& box) {
  using enum Primitive;
  const Shape& shape = node->operands[operand]->shape;
  switch (node->primitive) {
    case function:
    case own_gradient: return box;
    case same: return reshaped(node->shape, shape, box);
    case view: return viewed(node->as<Window>(), box);
    case place: return placed_within(node->as<Window>(), Box::whole(shape), box);
    case patch:
      return operand == 0 ? box : placed_within((*node->as<Patches>().windows)[operand - 1], Box::whole(shape), box);
    case concat: return of_part(node, operand, box);
    case gather: return operand == 1 ? box : with_whole_lines(box, node->as<Axes>(), shape);
    case product: return operand == 2 ? box : box.with(2 - operand, 0, node->operands[0]->shape[2]);
    case scatter: return operand == 2 ? box : with_whole_lines(box, node->as<Axes>(), shape);
    default: return with_whole_lines(box, node->as<Axes>(), shape);
  }
}

Terms cone_of(Stage stage, Term root, size_t most, const std::function<bool(Term)>& ends) {
  const auto is_later = [](Term a, Term b) { return a->index > b->index; };
  std::set<Term, decltype(is_later)> open = {root};
  Terms cone;
  while (!open.empty() && cone.size() < most) {
    const Term node = cone.emplace_back(open.extract(open.begin()).value());
    for (size_t i = 0; i < operands_in(stage, node) && (node == root || !ends(node)); ++i)
      open.insert(node->operands[i]);
  }
  return cone;
}

int64_t most_at_once(Stage stage) { return stage == Stage::screen ? 1 << 16 : 1 << 14; }

bool reduces_product(Stage stage, Term node) {
  if (stage != Stage::screen || !(goes_along_lines(node) || node->primitive == Primitive::gather)) return false;
  const Term x = node->operands[0];
  if (x->size() <= most_at_once(stage)) return false;
  const auto is_smaller = [&](Term one) { return one->size() < x->size(); };
  const auto is_product = [&](Term one) { return one->primitive == Primitive::product && !is_smaller(one); };
  return std::ranges::any_of(cone_of(stage, x, kNear, is_smaller), is_product);
}

int64_t terms_at_once(Stage stage, Term sum) {
  return reduces_product(stage, sum) ? kMostOfProduct : most_at_once(stage) / 8;
}

Extents results_at_once(Stage stage, Term node, const Box& box) {
  // The simulation holds all the terms of the sums that it is at.
  constexpr int64_t kHeld = 1 << 21;
  if (node->primitive == Primitive::product) {
    const int64_t most = kHeld / std::min(node->operands[0]->shape[2], kMostTerms);
    const int64_t lines = std::min(most, std::max<int64_t>(most / 32, 48));  // which then stay in the cache
    if (stage == Stage::screen) return {1, std::min<int64_t>(box.size[1], 256), box.size[2]};
    return {1, std::min({box.size[1], lines, int64_t{16}}), std::min(box.size[2], lines)};
  }
  const Axes& axes = node->as<Axes>();
  const int64_t length = lines_in(node->operands[0]->shape, axes).length;
  if (node->primitive == Primitive::sum)
    return stage == Stage::screen ? box.size : in_row_order(box.size, kHeld / length);
  Extents results = box.size;
  if (node->primitive == Primitive::gather) {
    // A few indices into a large table are followed one by one.
    const bool are_few = length * lines_in(span_of(box.size), axes).inner > 256 * box.size[axes.first];
    std::fill_n(results.begin(), axes.first + (are_few ? 1 : 0), 1);
    return results;
  }
  std::fill_n(results.begin() + static_cast<ptrdiff_t>(axes.first), axes.count, 1);
  results = in_row_order(results, (reduces_product(stage, node) ? kMostOfProduct : most_at_once(stage)) / length);
  for (size_t axis = axes.first; axis < axes.first + axes.count; ++axis) results[axis] = box.size[axis];
  return results;
}

std::optional<Streaming> streaming_of(Stage stage, Term node, size_t operand, const Box& box, const Box& need) {
  using enum Primitive;
  // The rows of a product's first operand are mostly a tile's own, which it pays to make once.
  const int64_t most =
      most_at_once(stage) * (node->primitive == product && operand == 0 && stage == Stage::screen ? 4 : 1);
  if (need.volume() <= most) return std::nullopt;
  if (node->primitive == product) return of_product(stage, node, operand, box, need);
  if (node->primitive == same && need.volume() > 2 * box.volume())
    return Streaming{in_row_order(need.size, box.volume()), 1};
  if (!goes_along_lines(node) && (node->primitive != gather || operand == 1)) return std::nullopt;
  if (need.volume() <= kMostOfProduct && reduces_product(stage, node)) return std::nullopt;
  const Box first{box.start, results_at_once(stage, node, box)};
  Extents piece = need_of(node, operand, first).size;
  if (node->primitive == sum) {
    piece = in_row_order(piece, terms_at_once(stage, node));
    return Streaming{piece, ratio(need, piece)};
  }
  const size_t axis = node->as<Axes>().first;
  if (node->primitive == gather && first.size[axis] == 1) piece[axis] = 1;
  return Streaming{piece, ratio(box, first.size)};
}

bool share_a_box(Stage stage, const Box& one, const Box& other) {
  return one.joined(other).volume() <= std::max(most_at_once(stage) / 16, 3 * (one.volume() + other.volume()) / 2);
}

bool keeps_rows_apart(const Terms& targets, int64_t rows) {
  const auto has_rows = [=](Term node) { return node->rank() > 0 && node->shape.front() == rows; };
  if (!std::ranges::all_of(targets, has_rows)) return false;
  const Terms nodes = needed_for(targets);
  for (const int64_t row : {int64_t{0}, rows / 2, rows - 1}) {
    std::map<Term, Box> needs;
    for (const Term target : targets) needs[target] = Box::whole(target->shape).with(0, row, 1);
    for (const Term node : nodes | std::views::reverse) {
      if (!needs.contains(node)) continue;
      const Box& box = needs[node];
      const bool is_by_rows = node->primitive == Primitive::input && node->as<Source>().cols < node->size();
      if (is_by_rows && has_rows(node) && (box.start[0] != row || box.size[0] != 1)) return false;
      for (size_t i = 0; i < node->operands.size(); ++i) {
        const Box need = need_of(node, i, box);
        if (need.volume() == 0) continue;
        Box& all = needs.try_emplace(node->operands[i], need).first->second;
        all = all.joined(need);
      }
    }
  }
  return true;
}

}  // namespace normcheck::formula
