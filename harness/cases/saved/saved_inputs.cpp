#include "harness/cases/saved/saved_inputs.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>

// The same hash with the best instruction set at hand. Only some builds of the library have it.
extern "C" [[gnu::weak, gnu::visibility("default")]] decltype(XXH3_64bits_withSeed) XXH3_64bits_withSeed_dispatch;

namespace normcheck {
namespace {

std::string hash_of(std::vector<SavedTensor>& tensors,
                    const std::function<std::string_view(const SavedTensor&)>& bytes_of) {
  const auto hash = XXH3_64bits_withSeed_dispatch != nullptr ? XXH3_64bits_withSeed_dispatch : XXH3_64bits_withSeed;
  std::ranges::sort(tensors, {}, &SavedTensor::name);
  uint64_t state = 0;
  for (const SavedTensor& tensor : tensors) {
    const std::string title =
        fmt::format("{} {} {}", tensor.name, tensor.known_format().name, shape_text(tensor.shape));
    for (const std::string_view bytes : {std::string_view(title), bytes_of(tensor)})
      state = hash(bytes.data(), bytes.size(), state);
  }
  return fmt::format("{:016x}", state);
}

}  // namespace

SavedInputs::SavedInputs(std::vector<SavedTensor> inputs)
    : tensors(std::move(inputs)),
      hash(hash_of(tensors, [](const SavedTensor& one) { return std::string_view(one.bytes); })) {}

SavedInputs::SavedInputs(std::vector<SavedTensor> outlines,
                         const std::function<std::string_view(const SavedTensor&)>& bytes_of)
    : hash(hash_of(outlines, bytes_of)) {}

SharedInputs share_inputs(std::vector<SavedTensor> tensors) {
  return tensors.empty() ? nullptr : std::make_shared<SavedInputs>(std::move(tensors));
}

}  // namespace normcheck
