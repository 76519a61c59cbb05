#include "harness/explanations/scene.h"

#include "support/input_error.h"

namespace normcheck {
namespace {

std::vector<double> weight_row(const Scene& scene, std::string_view tensor, double absent, double offset) {
  std::vector<double> values = scene.stored(tensor);
  if (values.empty()) return std::vector(scene.problem.cols(), absent);
  for (double& value : values)
    value = offset + (scene.problem.sets("cast") ? scene.problem.type("cast").grid().round(value) : value);
  return values;
}

}  // namespace

std::vector<double> Scene::stored(std::string_view tensor, int64_t row) const {
  const Stored* found = find_named(tensors, tensor);
  std::vector<double> values(found == nullptr ? 0 : found->tensor->cols);
  if (found != nullptr) found->tensor->format->load(found->at(row), values);
  return values;
}

std::vector<double> Scene::gain() const { return weight_row(*this, "gamma", 1, problem.flag("zero_centered") ? 1 : 0); }

std::vector<double> Scene::beta() const { return weight_row(*this, "beta", 0, 0); }

double Scene::scale(const Stored& tensor, int64_t row, int64_t col) const {
  const std::optional<Coding>& coding = tensor.tensor->coding;
  return coding ? scale_at(*find_named(tensors, coding->scale), *coding, row, col) : 1;
}

}  // namespace normcheck
