#include "reference/graph/types.h"

#include <fmt/ranges.h>

#include <numeric>

#include "support/input_error.h"

namespace normcheck::formula {

const Format& boolean() {
  static const Format type = {"bool", Encoding::integer, 1, 0, 9, 8, 0, 1};
  return type;
}

std::vector<std::string> type_names() {
  return {"f32", "bf16", "f16", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "i8", "u8", "i64", "bool"};
}

const Format& type_named(std::string_view name) {
  if (!contains(type_names(), name)) reject_name("type", name, type_names());
  return name == "bool" ? boolean() : format(name);
}

int64_t elements_of(std::span<const int64_t> shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

void require_fair_size(const Shape& shape) {
  constexpr double kMostElements = 0x1p44;
  if (shape.size() > kMostDimensions) reject("a tensor has more than {} dimensions", kMostDimensions);
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 0));
  if (elements < 1 || elements > kMostElements)
    reject("a tensor of {} has {} elements", fmt::join(shape, "x"), elements < 1 ? "no" : "too many");
}

}  // namespace normcheck::formula
