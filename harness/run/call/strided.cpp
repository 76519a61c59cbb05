#include "harness/run/call/strided.h"

#include <cstring>

namespace normcheck {
namespace {

// Transposed, the first index runs fastest. Stepped, every second place is left out.
Shape strides_of(const Tensor& tensor, bool is_transposed) {
  Shape strides = tensor.strides(tensor.cols);
  for (size_t i = 0; i < strides.size(); ++i)
    strides[i] = !is_transposed ? 2 * strides[i] : i == 0 ? 1 : strides[i - 1] * tensor.shape[i - 1];
  return strides;
}

}  // namespace

StridedCopy::StridedCopy(const Stored& stored, const Problem& problem, std::byte filler)
    : stored_(stored),
      strides_(strides_of(*stored.tensor, problem.text("layout") == "transposed")),
      size_((problem.text("layout") == "transposed" ? 1 : 2) * stored.tensor->rows * stored.row_bytes()),
      filler_(filler),
      buffer_({1, size_, size_, static_cast<size_t>(problem.integer("misalign") * stored.tensor->format->bytes)},
              filler) {
  scatter();
}

template <class Visit>
void StridedCopy::for_each_element(Visit visit) const {
  const Tensor& tensor = *stored_.tensor;
  for (int64_t index = 0; index < tensor.rows * tensor.cols; ++index) {
    int64_t offset = 0;
    for (int64_t rest = index, i = std::ssize(strides_); i-- > 0; rest /= tensor.shape[i])
      offset += rest % tensor.shape[i] * strides_[i];
    visit(stored_.at(index / tensor.cols, index % tensor.cols), buffer_.data() + offset * tensor.format->bytes);
  }
}

void StridedCopy::scatter() const {
  std::fill_n(buffer_.data(), size_, filler_);
  for_each_element(
      [&](std::byte* in_row, std::byte* place) { std::memcpy(place, in_row, stored_.tensor->format->bytes); });
}

bool StridedCopy::gather() const {
  const int bytes = stored_.tensor->format->bytes;
  // The bytes that are not filler must all belong to elements.
  auto foreign = static_cast<std::ptrdiff_t>(size_) - std::count(buffer_.data(), buffer_.data() + size_, filler_);
  for_each_element([&](std::byte* in_row, std::byte* place) {
    std::memcpy(in_row, place, bytes);
    foreign -= bytes - std::count(place, place + bytes, filler_);
  });
  return foreign == 0 && buffer_.fences_stand();
}

}  // namespace normcheck
