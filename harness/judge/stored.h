#pragma once

#include <cassert>
#include <list>

#include "reference/description/tensor.h"

namespace normcheck {

// A tensor as it lies in memory.
struct Stored {
  [[nodiscard]] std::byte* at(int64_t row, int64_t col = 0) const {
    assert(row >= 0 && row < tensor->rows && col >= 0 && col <= tensor->cols);  // fences hide this from the sanitizers
    return data + (row * stride + col) * tensor->format->bytes;
  }
  // Values from `col` on, which counts values also where they are packed.
  void load(int64_t row, int64_t col, std::span<double> values) const;
  [[nodiscard]] size_t row_bytes() const { return tensor->cols * tensor->format->bytes; }
  // Asks memory for these elements, if the tensor has that row. GCC would drop a call, as having no effect.
  [[gnu::always_inline]] void prefetch(int64_t row, int64_t col, int64_t count) const {
    if (row >= tensor->rows) return;
    for (int64_t byte = 0; byte < count * tensor->format->bytes; byte += 64)
      __builtin_prefetch(at(row, col) + byte, 0, 2);
  }
  // Fills the elements with a NaN that arithmetic does not produce, so that one left unwritten shows even where the
  // answer is NaN. A single byte has no such value, and gets all ones.
  void poison() const;
  [[nodiscard]] bool is_poison(int64_t row, int64_t col) const;
  // Whether an element is a NaN from which a kernel may make those bits, by handing its payload on.
  [[nodiscard]] bool resembles_poison() const;
  // What a row of an accumulated output holds before the call.
  [[nodiscard]] std::vector<double> start(int64_t row) const;
  // Of the elements' bits, whatever the stride.
  [[nodiscard]] std::string digest() const;

  std::string_view name;
  const Tensor* tensor;
  std::byte* data;
  int64_t stride;
  bool accumulated = false;
  bool poison_tells = true;  // that an element was left unwritten
};

struct Scale {
  double value = 1;
  int factors = 0;  // how many stored scales it is the product of
};

// What one step of this element's code is worth, by the one of `tensors` that its Coding names.
Scale scale_at(std::span<const Stored> tensors, const Tensor& coded, int64_t row, int64_t col);

// The same memory, with its codes read as another problem has them.
class Recoded {
 public:
  Recoded(std::vector<Stored> memory, const Problem& problem);
  Recoded(const Recoded&) = delete;
  Recoded& operator=(const Recoded&) = delete;

  std::vector<Stored> tensors;

 private:
  std::list<Tensor> described_;
};

// Reads inputs back from memory for the reference. Threads may share `read_elements`.
class StoredInputs : public Inputs {
 public:
  explicit StoredInputs(const std::vector<Stored>& tensors);

  [[nodiscard]] bool has(std::string_view tensor) const override;
  [[nodiscard]] bool has_answer(std::string_view output) const override;
  std::span<const double> read(std::string_view tensor, int64_t row) override;
  std::span<const std::byte> read_elements(std::string_view tensor, int64_t cols, int64_t first,
                                           std::span<double> values) override;

 private:
  struct Input : Stored {
    std::vector<double> values;
  };

  std::vector<Input> inputs_;
};

}  // namespace normcheck
