// Parts of a tensor that are a range along each axis.
#pragma once

#include <boost/container/static_vector.hpp>

#include "reference/graph/types.h"

namespace normcheck::formula {

using Extents = boost::container::static_vector<int64_t, kMostDimensions>;

inline std::span<const int64_t> span_of(const Extents& extents) { return {extents.data(), extents.size()}; }
// Of a tensor in the order of its rows.
Extents dense_strides(const Extents& size);

struct Box {
  static Box whole(const Shape& shape) { return {Extents(shape.size()), {shape.begin(), shape.end()}}; }

  bool operator==(const Box&) const = default;
  [[nodiscard]] size_t rank() const { return size.size(); }
  [[nodiscard]] int64_t volume() const { return elements_of(span_of(size)); }
  [[nodiscard]] int64_t end(size_t axis) const { return start[axis] + size[axis]; }
  [[nodiscard]] bool holds(const Box& other) const;
  // The least box that holds both, and the part that they share, which may have no volume.
  [[nodiscard]] Box joined(const Box& other) const;
  [[nodiscard]] Box within(const Box& other) const;
  // The same but for one axis.
  [[nodiscard]] Box with(size_t axis, int64_t first, int64_t count) const;

  Extents start;
  Extents size;
};

// The place of an element along each axis, from its number in the order of the rows; and the other way round.
Extents coordinates_of(int64_t element, std::span<const int64_t> shape);
int64_t element_at(const Extents& coordinates, std::span<const int64_t> shape);

// The size of parts with at most `most` elements, which follow each other in the order of the rows.
Extents in_row_order(const Extents& size, int64_t most);

// A box cut into tiles, which are counted in the order of the rows.
class Tiling {
 public:
  Tiling() = default;
  Tiling(const Box& box, const Extents& tile);

  [[nodiscard]] int64_t count() const { return elements_of(span_of(counts_)); }
  [[nodiscard]] Box operator[](int64_t index) const;
  [[nodiscard]] int64_t index_at(const Extents& coordinates) const;
  // Those that the box meets.
  [[nodiscard]] std::vector<int64_t> indices_in(const Box& box) const;

 private:
  Box box_;
  Extents tile_;
  Extents counts_;
};

// Walks through N tensors of one size, which each have strides of their own, in runs that are as long as may be.
template <size_t N>
class Runs {
 public:
  using Offsets = std::array<int64_t, N>;

  Runs(const Extents& size, const std::array<const Extents*, N>& strides) {
    for (size_t axis = size.size(); axis-- > 0;) {
      Offsets steps;
      bool continues = !axes_.empty();
      for (size_t k = 0; k < N; ++k) {
        steps[k] = (*strides[k])[axis];
        continues = continues && steps[k] == axes_.back().steps[k] * axes_.back().size;
      }
      if (continues) {
        axes_.back().size *= size[axis];
      } else if (size[axis] != 1) {
        axes_.push_back({size[axis], steps});
      }
    }
    if (axes_.empty()) axes_.emplace_back(Axis{1, {}}).steps.fill(1);
  }

  [[nodiscard]] int64_t length() const { return axes_[0].size; }
  // Within a run.
  [[nodiscard]] const Offsets& steps() const { return axes_[0].steps; }

  // Calls use(offsets) with the start of each run.
  template <class Use>
  void each(Use use) const {
    Extents counters(axes_.size());
    Offsets offsets{};
    for (size_t axis = 0; axis < axes_.size();) {
      use(offsets);
      for (axis = 1; axis < axes_.size(); ++axis) {
        const bool wraps = ++counters[axis] == axes_[axis].size;
        for (size_t k = 0; k < N; ++k) offsets[k] += axes_[axis].steps[k] * (wraps ? 1 - axes_[axis].size : 1);
        if (!wraps) break;
        counters[axis] = 0;
      }
    }
  }

 private:
  struct Axis {
    int64_t size;
    Offsets steps;
  };

  boost::container::static_vector<Axis, kMostDimensions> axes_;  // from the innermost on
};

}  // namespace normcheck::formula
