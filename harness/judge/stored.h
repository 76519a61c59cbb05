#pragma once

#include "reference/operator/tensor.h"

namespace normcheck {

// Outputs are filled with this before a call. It reads as NaN in nearly every format that has one.
inline constexpr std::byte kPoison{0xFF};

// A tensor as it lies in memory.
struct Stored {
  [[nodiscard]] std::byte* at(int64_t row, int64_t col = 0) const {
    return data + (row * stride + col) * tensor->format->bytes;
  }
  [[nodiscard]] size_t row_bytes() const { return tensor->cols * tensor->format->bytes; }
  // Of the elements' bits, whatever the stride.
  [[nodiscard]] std::string digest() const;

  std::string_view name;
  const Tensor* tensor;
  std::byte* data;
  int64_t stride;
};

// Reads inputs back from memory for the reference.
class StoredInputs : public Inputs {
 public:
  explicit StoredInputs(const std::vector<Stored>& tensors);

  [[nodiscard]] bool has(std::string_view tensor) const override;
  std::span<const double> read(std::string_view tensor, int64_t row) override;

 private:
  struct Input : Stored {
    std::vector<double> values;
  };

  std::vector<Input> inputs_;
};

}  // namespace normcheck
