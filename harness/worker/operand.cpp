#include "harness/worker/operand.h"

#include <cstring>

#include "harness/cases/generator.h"

namespace normcheck {
namespace {

// What lies around an input reads as NaN or as 3e38, so using it shows. That around an output differs, so copying it
// shows.
std::byte filler_of(const Tensor& tensor) { return tensor.is_output ? std::byte{0xFF} : std::byte{0x7F}; }

size_t span_in_bytes(const Tensor& tensor, int64_t stride) {
  return tensor.rows == 0 ? 0 : ((tensor.rows - 1) * stride + tensor.cols) * tensor.format->bytes;
}

}  // namespace

int64_t Operand::stride_of(const Tensor& tensor, const Problem& problem) {
  return tensor.cols +
         (tensor.extent == Tensor::Extent::matrix ? problem.integer(tensor.is_output ? "out_pad" : "pad") : 0);
}

Operand::Operand(const Tensor& tensor, const Problem& problem, bool accumulated)
    : buffer_(span_in_bytes(tensor, stride_of(tensor, problem)), problem.integer("misalign") * tensor.format->bytes,
              filler_of(tensor)),
      stored_{tensor.name, &tensor, buffer_.data(), stride_of(tensor, problem), accumulated} {
  if (tensor.is_output) stored_.poison();
  for (int64_t row = 0; accumulated && row < tensor.rows; ++row)
    tensor.format->store(stored_.start(row), stored_.at(row));
}

bool Operand::is_contained() const {
  const Tensor& tensor = *stored_.tensor;
  for (int64_t row = 1; row < tensor.rows && stored_.stride > tensor.cols; ++row) {
    if (!buffer_.is_filler(stored_.at(row - 1, tensor.cols), stored_.at(row))) return false;
  }
  return buffer_.fences_stand();
}

std::vector<Operand> make_inputs(const Case& subject, const Tensors& tensors) {
  std::vector<Operand> inputs;
  int64_t rows = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.is_output) continue;
    inputs.emplace_back(tensor, subject.problem());
    rows = std::max(rows, tensor.rows);
  }
  // Row by row across the tensors, since some are made from the same row of others.
  Generator generator(subject);
  for (int64_t row = 0; row < rows; ++row) {
    for (const Operand& input : inputs) {
      const Stored& stored = input.stored();
      if (row < stored.tensor->rows)
        std::memcpy(stored.at(row), generator.codes(stored.name, row).data(), stored.row_bytes());
    }
  }
  return inputs;
}

}  // namespace normcheck
