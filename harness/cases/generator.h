#pragma once

#include "harness/cases/case.h"

namespace normcheck {

// Makes the inputs of a case, any row on its own. It holds one row of each.
class Generator : public Inputs {
 public:
  explicit Generator(const Case& test_case);

  [[nodiscard]] bool has(std::string_view tensor) const override;
  std::span<const double> read(std::string_view tensor, int64_t row) override;
  // The same row as it lies in memory.
  std::span<const std::byte> codes(std::string_view tensor, int64_t row);

 private:
  class RowDraw;

  struct Input {
    std::string name;
    Tensor tensor;
    int64_t row = -1;
    std::vector<std::byte> codes;
    std::vector<double> values;
    bool values_are_stored = false;
  };

  Input& make(std::string_view tensor, int64_t row);
  void take_from_forward_pass(Input& input);

  const Case& case_;
  std::vector<SavedTensor> made_;  // by a formula's Python code
  std::vector<Input> inputs_;
  // The forward pass reads rows of its own, so that those held here stay.
  std::unique_ptr<Generator> forward_inputs_;
  std::unique_ptr<Reference> forward_;
};

}  // namespace normcheck
