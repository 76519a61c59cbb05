#pragma once

#include <functional>
#include <memory>

#include "harness/cases/saved/tensor_file.h"

namespace normcheck {

// Inputs that a case takes as they were saved, rounded to its types. It generates the others.
struct SavedInputs {
  // Throws InputError for a tensor of a type that we do not have.
  explicit SavedInputs(std::vector<SavedTensor> inputs);

  // For inputs that are not kept. The outlines have no bytes, and `bytes_of` gives those.
  SavedInputs(std::vector<SavedTensor> outlines, const std::function<std::string_view(const SavedTensor&)>& bytes_of);

  std::vector<SavedTensor> tensors;
  std::string hash;  // of their names, types, shapes and bits; case ids hold it
};

using SharedInputs = std::shared_ptr<const SavedInputs>;

// Null for no tensors.
SharedInputs share_inputs(std::vector<SavedTensor> tensors);

}  // namespace normcheck
