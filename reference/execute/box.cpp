#include "reference/execute/box.h"

namespace normcheck::formula {

Extents dense_strides(const Extents& size) {
  Extents strides(size.size(), 1);
  for (size_t axis = size.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * size[axis];
  return strides;
}

bool Box::holds(const Box& other) const {
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (other.start[axis] < start[axis] || other.end(axis) > end(axis)) return false;
  }
  return true;
}

Box Box::joined(const Box& other) const {
  Box both = *this;
  for (size_t axis = 0; axis < rank(); ++axis) {
    both.start[axis] = std::min(start[axis], other.start[axis]);
    both.size[axis] = std::max(end(axis), other.end(axis)) - both.start[axis];
  }
  return both;
}

Box Box::within(const Box& other) const {
  Box shared = *this;
  for (size_t axis = 0; axis < rank(); ++axis) {
    shared.start[axis] = std::max(start[axis], other.start[axis]);
    shared.size[axis] = std::max<int64_t>(std::min(end(axis), other.end(axis)) - shared.start[axis], 0);
  }
  return shared;
}

Box Box::with(size_t axis, int64_t first, int64_t count) const {
  Box other = *this;
  other.start[axis] = first;
  other.size[axis] = count;
  return other;
}

Extents coordinates_of(int64_t element, std::span<const int64_t> shape) {
  Extents coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) coordinates[axis] = element % shape[axis];
  return coordinates;
}

int64_t element_at(const Extents& coordinates, std::span<const int64_t> shape) {
  int64_t element = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) element = element * shape[axis] + coordinates[axis];
  return element;
}

Extents in_row_order(const Extents& size, int64_t most) {
  Extents part = size;
  for (size_t axis = size.size(); axis-- > 0;) {
    part[axis] = std::clamp<int64_t>(most, 1, size[axis]);
    most /= size[axis];
  }
  return part;
}

Tiling::Tiling(const Box& box, const Extents& tile) : box_(box), tile_(tile), counts_(tile) {
  for (size_t axis = 0; axis < tile.size(); ++axis) counts_[axis] = (box.size[axis] + tile[axis] - 1) / tile[axis];
}

Box Tiling::operator[](int64_t index) const {
  Box tile{coordinates_of(index, span_of(counts_)), tile_};
  for (size_t axis = 0; axis < tile_.size(); ++axis) {
    tile.start[axis] = box_.start[axis] + tile.start[axis] * tile_[axis];
    tile.size[axis] = std::min(tile_[axis], box_.end(axis) - tile.start[axis]);
  }
  return tile;
}

int64_t Tiling::index_at(const Extents& coordinates) const {
  int64_t index = 0;
  for (size_t axis = 0; axis < tile_.size(); ++axis)
    index = index * counts_[axis] + (coordinates[axis] - box_.start[axis]) / tile_[axis];
  return index;
}

std::vector<int64_t> Tiling::indices_in(const Box& box) const {
  Extents counts = counts_;
  for (size_t axis = 0; axis < tile_.size(); ++axis) {
    counts[axis] =
        (box.end(axis) - 1 - box_.start[axis]) / tile_[axis] - (box.start[axis] - box_.start[axis]) / tile_[axis] + 1;
  }
  std::vector<int64_t> indices(elements_of(span_of(counts)));
  for (int64_t i = 0; i < std::ssize(indices); ++i)
    indices[i] = index_at(box.start) + element_at(coordinates_of(i, span_of(counts)), span_of(counts_));
  return indices;
}

}  // namespace normcheck::formula
