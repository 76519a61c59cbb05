#include "harness/run/call/operand.h"

#include <cstring>

#include "harness/cases/generator.h"

namespace normcheck {
namespace {

// What lies around an input reads as NaN or as 3e38, so using it shows. That around an output differs, so copying it
// shows.
std::byte filler_of(const Tensor& tensor) { return tensor.is_output ? std::byte{0xFF} : std::byte{0x7F}; }

int64_t stride_of(const Tensor& tensor, const Problem& problem) {
  return tensor.cols +
         (tensor.extent == Tensor::Extent::matrix ? problem.integer(tensor.is_output ? "out_pad" : "pad") : 0);
}

}  // namespace

Layout Operand::layout_of(const Tensor& tensor, const Problem& problem, Flush flush) {
  const auto bytes = [&](int64_t elements) { return static_cast<size_t>(elements * tensor.format->bytes); };
  return {static_cast<size_t>(tensor.rows), bytes(tensor.cols), bytes(stride_of(tensor, problem)),
          bytes(problem.integer("misalign")), flush};
}

Operand::Operand(const Tensor& tensor, const Problem& problem, bool accumulated, Flush flush)
    : buffer_(layout_of(tensor, problem, flush), filler_of(tensor)),
      stored_{tensor.name, &tensor, buffer_.data(), stride_of(tensor, problem), accumulated} {
  if (tensor.is_output) reset();
}

void Operand::reset() {
  stored_.poison();
  for (int64_t row = 0; stored_.accumulated && row < stored_.tensor->rows; ++row)
    stored_.tensor->format->store(stored_.start(row), stored_.at(row));
}

void Operand::lay_row(int64_t row, const std::byte* codes) {
  std::memcpy(stored_.at(row), codes, stored_.row_bytes());
  digest_.add({codes, stored_.row_bytes()});
}

void Operand::copy_rows(const Stored& other, int64_t first) {
  for (int64_t row = 0; row < stored_.tensor->rows; ++row) lay_row(row, other.at(first + row));
}

std::vector<Operand> make_inputs(const Case& test_case, const Tensors& tensors, Flush flush) {
  std::vector<Operand> inputs;
  int64_t rows = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.is_output) continue;
    inputs.emplace_back(tensor, test_case.problem(), false, flush);
    rows = std::max(rows, tensor.rows);
  }
  // Row by row across the tensors, since some are made from the same row of others.
  Generator generator(test_case);
  for (int64_t row = 0; row < rows; ++row) {
    for (Operand& input : inputs) {
      const Stored& stored = input.stored();
      if (row < stored.tensor->rows) input.lay_row(row, generator.codes(stored.name, row).data());
    }
  }
  return inputs;
}

}  // namespace normcheck
