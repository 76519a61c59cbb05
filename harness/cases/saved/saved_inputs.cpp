#include "harness/cases/saved/saved_inputs.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

namespace normcheck {

SavedInputs::SavedInputs(std::vector<SavedTensor> inputs) : tensors(std::move(inputs)) {
  std::sort(tensors.begin(), tensors.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  uint64_t state = 0;
  for (const SavedTensor& tensor : tensors) {
    const std::string title =
        fmt::format("{} {} {}", tensor.name, tensor.known_format().name, shape_text(tensor.shape));
    state = XXH3_64bits_withSeed(title.data(), title.size(), state);
    state = XXH3_64bits_withSeed(tensor.bytes.data(), tensor.bytes.size(), state);
  }
  hash = fmt::format("{:016x}", state);
}

SharedInputs share_inputs(std::vector<SavedTensor> tensors) {
  return tensors.empty() ? nullptr : std::make_shared<SavedInputs>(std::move(tensors));
}

}  // namespace normcheck
