#include "harness/diagnosis/causes/call_tensors.h"

#include "support/input_error.h"

namespace normcheck {
namespace {

std::vector<double> weight_row(const CallTensors& call, std::string_view tensor, double absent, double offset) {
  std::vector<double> values = call.stored(tensor);
  if (values.empty()) return std::vector(call.problem.cols(), absent);
  for (double& value : values)
    value = offset + (call.problem.sets("cast") ? call.problem.type("cast").grid().round(value) : value);
  return values;
}

}  // namespace

std::vector<double> CallTensors::stored(std::string_view tensor, int64_t row) const {
  const Stored* found = find_named(tensors, tensor);
  std::vector<double> values(found == nullptr ? 0 : found->tensor->width());
  if (found != nullptr) found->tensor->format->load(found->at(row), values);
  return values;
}

std::vector<double> CallTensors::gain() const {
  return weight_row(*this, "gamma", 1, problem.flag("zero_centered") ? 1 : 0);
}

std::vector<double> CallTensors::beta() const { return weight_row(*this, "beta", 0, 0); }

double CallTensors::scale(const Stored& tensor, int64_t row, int64_t col) const {
  return scale_at(tensors, *tensor.tensor, row, col).value;
}

}  // namespace normcheck
