#include "reference/description/recordings.h"

#include <fmt/ranges.h>
#include <xxhash.h>

#include "reference/description/operator.h"

namespace normcheck {

std::string Recordings::key_of_lines(const Problem& problem, Inputs& inputs, bool reads_floats) {
  std::string key = fmt::format("{}/{}", problem.dtype().name, fmt::join(problem.shape(), "x"));
  for (const Option& option : problem.op().options) {
    if (option.told_to_kernels && problem.sets(option.name))
      key += fmt::format("/{}={}", option.name, problem.text(option.name));
  }
  uint64_t hash = 0;
  for (const Tensor& tensor : problem.op().tensors(problem)) {
    if (tensor.is_output || !tensor.gradient_of.empty() || !(reads_floats || tensor.format->is_integer())) continue;
    for (int64_t row = 0; row < tensor.rows; ++row) {
      const std::span<const double> values = inputs.read(tensor.name, row);
      hash = XXH3_64bits_withSeed(values.data(), values.size_bytes(), hash);
    }
  }
  return fmt::format("{}/{}={:016x}", key, reads_floats ? "values" : "integers", hash);
}

std::string Recordings::key_of_inputs(const Problem& problem, uint64_t seed) {
  return fmt::format("{}/{}/seed={}", problem.dtype().name, fmt::join(problem.shape(), "x"), seed);
}

Recordings::Text Recordings::find(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = texts_.find(key);
  return found == texts_.end() ? nullptr : found->second;
}

std::optional<std::string> Recordings::key_for(const Problem& problem, Inputs& inputs) const {
  for (const bool reads_floats : {false, true}) {
    if (std::string key = key_of_lines(problem, inputs, reads_floats); find(key) != nullptr) return key;
  }
  return std::nullopt;
}

void Recordings::add(const Entry& entry) {
  const std::scoped_lock lock(mutex_);
  Text& text = texts_[entry.first];
  if (text != nullptr && *text == entry.second) return;
  text = std::make_shared<std::string>(entry.second);
  bytes_ += text->size();
}

void Recordings::clear() {
  const std::scoped_lock lock(mutex_);
  texts_.clear();
  bytes_ = 0;
}

}  // namespace normcheck
