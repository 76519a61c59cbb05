// From PyTorch's strides to windows.
#include <fmt/ranges.h>

#include "reference/graph/build.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

// `units` are the strides of the shape, from the largest down to 1. None if the layout runs over the end of an axis.
std::optional<Window> window_within(const Layout& layout, const Shape& shape, const Shape& units) {
  Window window{layout.shape};
  for (size_t axis = 0; axis < shape.size(); ++axis) window.origin.push_back(layout.offset / units[axis] % shape[axis]);
  Shape last = window.origin;
  for (size_t i = 0; i < layout.shape.size(); ++i) {
    const int64_t stride = layout.shape[i] == 1 ? 1 : layout.strides[i];
    const auto axis = std::ranges::find_if(units, [=](int64_t unit) { return stride % unit == 0; }) - units.begin();
    window.axes.push_back(axis);
    last[axis] += window.steps.emplace_back(stride / units[axis]) * (layout.shape[i] - 1);
  }
  return std::ranges::equal(last, shape, std::less()) ? std::optional(window) : std::nullopt;
}

void require_within(const Layout& layout, int64_t elements) {
  require_fair_size(layout.shape);
  bool fits = layout.offset >= 0 && layout.shape.size() == layout.strides.size();
  auto last = static_cast<double>(layout.offset);
  for (size_t i = 0; i < layout.shape.size() && fits; ++i) {
    fits = layout.strides[i] >= 0;
    last += static_cast<double>(layout.strides[i]) * static_cast<double>(std::max<int64_t>(layout.shape[i] - 1, 0));
  }
  if (!fits || last >= static_cast<double>(elements)) {
    reject("[{}] with the strides [{}] from {} on does not lie within {}", fmt::join(layout.shape, ", "),
           fmt::join(layout.strides, ", "), layout.offset, counted(elements, "element"));
  }
}

}  // namespace

// With an axis for each stride, a tile of a window needs few elements beside its own.
std::pair<Shape, std::vector<Window>> windows_for(const std::vector<Layout>& layouts, int64_t elements) {
  for (const Layout& layout : layouts) require_within(layout, elements);
  Shape strides = layouts.front().strides;
  std::ranges::sort(strides, std::greater());
  Shape units;
  for (const int64_t stride : strides) {
    const int64_t outer = units.empty() ? elements : units.back();
    if (stride > 1 && stride < outer && outer % stride == 0 && units.size() + 1 < kMostDimensions)
      units.push_back(stride);
  }
  for (units.push_back(1);; units.erase(units.end() - 2)) {
    Shape shape;
    for (size_t axis = 0; axis < units.size(); ++axis)
      shape.push_back((axis == 0 ? elements : units[axis - 1]) / units[axis]);
    std::vector<Window> windows;
    for (const Layout& layout : layouts) {
      if (std::optional<Window> window = window_within(layout, shape, units)) windows.push_back(*std::move(window));
    }
    if (windows.size() == layouts.size() || units.size() == 1) return {shape, windows};
  }
}

}  // namespace normcheck::formula
