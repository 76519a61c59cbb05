// Convolution and pooling, as products and reductions of sliding windows. Their bounds and gradients follow from that.
#include <fmt/ranges.h>

#include <numeric>

#include "reference/graph/build.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

Shape counting(int64_t first, int64_t count) {
  Shape numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

// One number stands for every axis.
Shape for_each_axis(Shape numbers, size_t axes, int64_t least) {
  constexpr int64_t kMost = 1 << 20;
  if (numbers.size() == 1) numbers.assign(axes, numbers[0]);
  if (numbers.size() != axes || std::ranges::any_of(numbers, [=](int64_t one) { return one < least || one > kMost; }))
    reject("[{}] must be {} from {} to {}", fmt::join(numbers, ", "), counted(static_cast<int64_t>(axes), "number"),
           least, kMost);
  return numbers;
}

Sliding completed(Term x, const Sliding& given) {
  const size_t axes = given.size.size();
  if (axes == 0 || axes > x->shape.size()) reject("a window needs from 1 to {} sizes", x->rank());
  return {for_each_axis(given.size, axes, 1), for_each_axis(given.stride, axes, 1),
          for_each_axis(given.padding, axes, 0), for_each_axis(given.dilation, axes, 1), given.winograd};
}

int64_t span_of_window(const Sliding& sliding, size_t axis) {
  return (sliding.size[axis] - 1) * sliding.dilation[axis] + 1;
}

// In the order that pad takes.
Shape padding_of(const Shape& before, const Shape& after) {
  Shape amounts;
  for (size_t i = before.size(); i-- > 0;) amounts.insert(amounts.end(), {before[i], after[i]});
  return amounts;
}

// The last axes become the windows' places, and further axes run within each.
Term windows(Term x, const Sliding& sliding) {
  Window window = whole_window(x->shape);
  for (size_t i = 0, axis = x->shape.size() - sliding.size.size(); i < sliding.size.size(); ++i, ++axis) {
    if (x->shape[axis] < span_of_window(sliding, i))
      reject("a window of {} does not fit into {}", span_of_window(sliding, i), x->shape[axis]);
    window.shape[axis] = (x->shape[axis] - span_of_window(sliding, i)) / sliding.stride[i] + 1;
    window.shape.push_back(sliding.size[i]);
    window.axes.push_back(static_cast<int64_t>(axis));
    window.steps.push_back(std::min(sliding.dilation[i], x->shape[axis]));
    window.steps[axis] = std::min(sliding.stride[i], x->shape[axis]);
  }
  return view(x, window);
}

// What one more window takes at the end of each axis, where that starts before the padding does.
Shape overhang(Term x, const Sliding& sliding, bool rounds_up) {
  Shape more(sliding.size.size());
  for (size_t i = 0; i < more.size() && rounds_up; ++i) {
    const int64_t size = x->shape[x->shape.size() - more.size() + i] + sliding.padding[i];
    const int64_t room = size + sliding.padding[i] - span_of_window(sliding, i);
    const int64_t last = (room + sliding.stride[i] - 1) / sliding.stride[i] * sliding.stride[i];
    more[i] = last < size ? last - room : 0;
  }
  return more;
}

Term padded(Term x, const Shape& around, const Shape& more, double value) {
  Shape after = around;
  for (size_t i = 0; i < after.size(); ++i) after[i] += more[i];
  return std::ranges::count(after, 0) == std::ssize(after) ? x : pad(x, padding_of(around, after), value);
}

Term pooled(Term x, const Sliding& sliding, Term (*reduce)(Term, const Shape&)) {
  const Term all = reduce(windows(x, sliding), counting(x->rank(), std::ssize(sliding.size)));
  return reshape(all, {all->shape.begin(), all->shape.begin() + x->rank()});
}

void require_weight(Term x, Term weight, int64_t groups, int64_t channels) {
  if (x->rank() < 3 || weight->rank() != x->rank() || groups < 1 || weight->shape[0] % groups != 0 ||
      x->shape[1] != channels) {
    reject("{} cannot be convolved with {} in {}", fmt::join(x->shape, "x"), fmt::join(weight->shape, "x"),
           counted(groups, "group"));
  }
}

bool suits_winograd(const Sliding& sliding) {
  const auto are_ones = [](const Shape& all) { return std::ranges::count(all, 1) == std::ssize(all); };
  const int64_t threes = std::ranges::count(sliding.size, 3);
  return sliding.winograd > 1 && are_ones(sliding.stride) && are_ones(sliding.dilation) && threes > 0 &&
         threes + std::ranges::count(sliding.size, 1) == std::ssize(sliding.size);
}

// Winograd's F(m, 3) sums products of transformed taps and pixels over the channels, and mixes those sums. In the terms
// of one such sum, each axis multiplies the variance of a result by up to sum(A^2 |G|^2 |B|^2). For the points 0, 1,
// -1, 2, -2, 1/2 and -1/2 that is the amplification below. Any pixel that may share a tile with a result counts for it.
Term loss_of_winograd(Term x, Term weight, const Sliding& sliding, int64_t groups) {
  constexpr double kReach = 10;  // standard deviations at a tile's worst place, of the worst pixel
  const double amplification = sliding.winograd <= 2 ? 5 : sliding.winograd <= 4 ? 95 : 139;
  const auto times = [&](Term term, double factor) {
    return applied("mul", {term, literal(*x->graph, factor, format("f32"))});
  };
  const auto square = [](Term term) { return applied("mul", {term, term}); };
  const auto by_pixel = [&](Term pixels, Term rows) {
    return convolution(pixels, reshape(rows, Shape{-1, weight->shape[1]} + Shape(sliding.size.size(), 1)),
                       {{}, {1}, {0}, {1}}, groups);
  };
  x = detach(cast(x, format("f32")));
  const Term taps = reshape(detach(cast(weight, format("f32"))), {weight->shape[0], weight->shape[1], -1});
  const Term squares = by_pixel(square(x), mean(square(taps), {2}));
  const Term of_taps = square(by_pixel(x, transpose(taps, 1, 2)));
  const Term totals = mean(reshape(of_taps, {x->shape[0], taps->shape[0], taps->shape[2], -1}), {2});
  // A serial sum's drift and bridge, and the roundings of the transforms.
  const auto channels = static_cast<double>(weight->shape[1]);
  const Term variance =
      applied("add", {times(reshape(totals, squares->shape), channels / 3), times(squares, channels / 6 + 6)});
  Sliding tile = sliding;
  double factor = 1.0 / 3;
  for (size_t i = 0; i < tile.size.size(); ++i) {
    if (tile.size[i] == 1) continue;
    tile.size[i] += 2 * (sliding.winograd - 1);
    tile.padding[i] += sliding.winograd - 1;
    factor *= amplification;
  }
  Term largest = padded(applied("sqrt", {variance}), tile.padding, Shape(tile.size.size()), 0);
  for (size_t i = 0; i < tile.size.size(); ++i) {
    Sliding along = changed(tile, &Sliding::size, Shape(tile.size.size(), 1));
    along.size[i] = tile.size[i];
    largest = pooled(largest, along, maximum);
  }
  // The second makes a NaN of an infinity, beside which there is no bound.
  return applied("add", {times(largest, kReach * 0x1p-24 * std::sqrt(factor)), times(largest, 0)});
}

}  // namespace

Term convolution(Term x, Term weight, Sliding sliding, int64_t groups) {
  require_weight(x, weight, groups, weight->rank() < 3 || groups > x->size() ? 0 : weight->shape[1] * groups);
  sliding.size.assign(weight->shape.begin() + 2, weight->shape.end());
  sliding = completed(x, sliding);
  const int64_t axes = x->rank() - 2;
  const int64_t batch = x->shape[0];
  const Term grouped = reshape(x, Shape{batch, groups, -1} + Shape(x->shape.begin() + 2, x->shape.end()));
  const Term patches = windows(padded(grouped, sliding.padding, Shape(axes), 0), sliding);
  const Shape places(patches->shape.begin() + 3, patches->shape.begin() + 3 + axes);
  // The groups go first, so that each has one matrix of weights.
  const Term rows = reshape(permute(patches, Shape{1, 0} + counting(3, axes) + Shape{2} + counting(3 + axes, axes)),
                            {groups, batch * elements_of(places), -1});
  const Term product = matmul(rows, transpose(reshape(weight, {groups, weight->shape[0] / groups, -1}), 1, 2));
  const Term y = reshape(permute(reshape(product, {groups, batch, elements_of(places), -1}), {1, 0, 3, 2}),
                         Shape{batch, -1} + places);
  if (!suits_winograd(sliding) || !is_float(*y->type)) return y;
  return applied("overlay", {y, marked("slack", loss_of_winograd(x, weight, sliding, groups), nullptr, y->type)});
}

// It is a convolution of x, with zeros between its elements, and the weights turned round.
Term transposed_convolution(Term x, Term weight, Sliding sliding, const Shape& output_padding, int64_t groups) {
  require_weight(x, weight, groups, weight->rank() < 3 ? 0 : weight->shape[0]);
  sliding.size.assign(weight->shape.begin() + 2, weight->shape.end());
  sliding = completed(x, sliding);
  const size_t axes = sliding.size.size();
  Shape spread = x->shape;
  Shape before(axes);
  Shape after = for_each_axis(output_padding, axes, 0);
  for (size_t i = 0; i < axes; ++i) {
    if (static_cast<double>(spread[i + 2]) * static_cast<double>(sliding.stride[i]) > 0x1p44)
      reject("the stride is too large");
    spread[i + 2] = (spread[i + 2] - 1) * sliding.stride[i] + 1;
    before[i] = span_of_window(sliding, i) - 1 - sliding.padding[i];
    after[i] += before[i];
    weight = flip(weight, static_cast<int64_t>(i + 2));
  }
  require_fair_size(spread);
  Window window = changed(whole_window(spread), &Window::shape, x->shape);
  for (size_t i = 0; i < axes; ++i) window.steps[i + 2] = x->shape[i + 2] == 1 ? 1 : sliding.stride[i];
  const Term turned = transpose(reshape(weight, Shape{groups, -1, weight->shape[1]} + sliding.size), 1, 2);
  return convolution(pad(place(x, window, spread), padding_of(before, after), 0),
                     reshape(turned, Shape{groups * weight->shape[1], -1} + sliding.size),
                     {{}, {1}, {0}, sliding.dilation, sliding.winograd}, groups);
}

Term max_pool(Term x, Sliding sliding, bool rounds_up) {
  sliding = completed(x, sliding);
  return pooled(padded(x, sliding.padding, overhang(x, sliding, rounds_up), -kInfinity), sliding, maximum);
}

Term max_pool_places(Term x, Sliding sliding, bool rounds_up) {
  sliding = completed(x, sliding);
  const Shape more = overhang(x, sliding, rounds_up);
  const Shape plane(x->shape.end() - std::ssize(more), x->shape.end());
  const Shape places = counting(0, elements_of(plane));
  const Term numbered = constant(*x->graph, {places.begin(), places.end()}, format("i64"), plane);
  const auto lines_of = [&](Term all, double padding) {
    all = windows(padded(all, sliding.padding, more, padding), sliding);
    return reshape(all, Shape(all->shape.begin(), all->shape.end() - std::ssize(more)) + Shape{-1});
  };
  const Term values = lines_of(x, -kInfinity);
  const Term found = gather(broadcast(lines_of(numbered, 0), values->shape), order(values, {-1}, 1, {}), -1);
  return reshape(found, {found->shape.begin(), found->shape.end() - 1});
}

Term average_pool(Term x, Sliding sliding, bool rounds_up, bool counts_padding) {
  sliding = completed(x, sliding);
  const Shape more = overhang(x, sliding, rounds_up);
  const Shape none(more.size());
  const Term ones =
      broadcast(literal(*x->graph, 1, format("i64")), {x->shape.end() - std::ssize(more), x->shape.end()});
  const Term counts =
      pooled(padded(padded(ones, sliding.padding, none, counts_padding ? 1 : 0), none, more, 0), sliding, sum);
  return cast(applied("div", {pooled(padded(cast(x, format("f32")), sliding.padding, more, 0), sliding, sum), counts}),
              *x->type);
}

}  // namespace normcheck::formula
