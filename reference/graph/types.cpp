#include "reference/graph/types.h"

#include <fmt/ranges.h>

#include <array>
#include <numeric>

#include "support/input_error.h"

namespace normcheck::formula {
namespace {

// As in PyTorch, an element of e2m1x2 is a byte, which only a bitcast takes apart.
constexpr std::array kOwnTypes = std::to_array<Format>({
    {"bool", Encoding::integer, 1, 0, 9, 8, 0, 1},
    {"i4", Encoding::integer, 1, 0, 9, 8, -8, 7},
    {"u4", Encoding::integer, 1, 0, 9, 8, 0, 15},
    {"e2m1x2", Encoding::integer, 1, 0, 9, 8, 0, 255},
});

}  // namespace

const Format& boolean() { return kOwnTypes.front(); }

const std::vector<std::string>& type_names() {
  static const std::vector<std::string> names =
      split("f32,bf16,f16,e4m3,e5m2,e4m3fnuz,e5m2fnuz,e8m0,e2m1,e2m1x2,i4,u4,i8,u8,i16,u16,i32,u32,i64,bool", ',');
  return names;
}

const Format& type_named(std::string_view name) {
  if (!contains(type_names(), name)) reject_name("type", name, type_names());
  const Format* own = find_named(kOwnTypes, name);
  return own != nullptr ? *own : format(name);
}

const Format& stored_as(const Format& type) {
  return find_named(kOwnTypes, type.name) == nullptr ? type : format(type.lowest < 0 ? "i8" : "u8");
}

int bits_of(const Format& type) {
  return type.is_4_bit() || type.name == "i4" || type.name == "u4" ? 4 : 8 * type.bytes;
}

int64_t elements_of(std::span<const int64_t> shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

void require_fair_size(const Shape& shape) {
  constexpr double kMostElements = 0x1p44;
  if (shape.size() > kMostDimensions) reject("a tensor has more than {} dimensions", kMostDimensions);
  double elements = 1;
  for (const int64_t size : shape) elements *= size < 0 ? kInfinity : static_cast<double>(std::max<int64_t>(size, 1));
  if (elements > kMostElements)
    reject("a tensor of {} has {}", fmt::join(shape, "x"), elements < kInfinity ? "too many elements" : "no such size");
}

}  // namespace normcheck::formula
