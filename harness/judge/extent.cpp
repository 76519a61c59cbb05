#include "harness/judge/extent.h"

#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <numeric>

namespace normcheck {
namespace {

constexpr size_t kMostListed = 4;

struct Indices {
  explicit Indices(const std::vector<bool>& touched) {
    for (int64_t i = 0; i < std::ssize(touched); ++i) {
      if (!touched[i]) continue;
      if (listed.size() < kMostListed) listed.push_back(i);
      step = std::gcd(step, i - listed.front());
      last = i;
      ++count;
    }
  }

  Shape listed;  // the first few
  int64_t last = 0;
  int64_t count = 0;
  int64_t step = 0;
};

// For one index, for several, and what they are of.
std::array<std::string, 3> words_for(size_t axis, size_t rank, const std::string& name) {
  if (!name.empty() || axis + 2 < rank)
    return {"index", "indices", " of " + (name.empty() ? fmt::format("axis {}", axis) : name)};
  const std::string one = rank == 1 ? "element" : axis + 1 == rank ? "column" : "row";
  return {one, one + "s", ""};
}

}  // namespace

WrongElements::WrongElements(Shape shape, std::vector<std::string> names)
    : shape_(std::move(shape)), names_(std::move(names)) {
  for (const int64_t size : shape_) touched_.emplace_back(size);
}

void WrongElements::add(int64_t element) {
  ++count_;
  for (size_t axis = shape_.size(); axis-- > 0; element /= shape_[axis]) touched_[axis][element % shape_[axis]] = true;
}

std::string WrongElements::pattern_along(size_t axis) const {
  constexpr double kByChance = 1e-3;
  const Indices at(touched_[axis]);
  const int64_t size = shape_[axis];
  const auto is_telling = [&](int64_t places, int64_t witnesses) {
    return std::pow(static_cast<double>(places) / static_cast<double>(size), witnesses) < kByChance;
  };
  if (at.count == size || !is_telling(at.count, count_ - at.count)) return "";

  const auto [one, several, of] = words_for(axis, shape_.size(), names_[axis]);
  const int64_t first = at.listed.front();
  if (at.count == 1)
    return of.empty() && first == size - 1 ? "the last " + one : fmt::format("{} {}{}", one, first, of);
  const int64_t span = at.last - first + 1;
  if (at.count == span || (at.step == 1 && is_telling(span, at.count) && 2 * at.count > span)) {
    if (first == 0) return fmt::format("the first {} {}{}", span, several, of);
    if (at.last < size - 1) return fmt::format("the {} {} to {}{}", several, first, at.last, of);
    return span < first ? fmt::format("the last {} {}{}", span, several, of)
                        : fmt::format("the {}{} from {} on", several, of, first);
  }
  if (at.count <= std::ssize(at.listed)) return fmt::format("the {} {}{}", several, fmt::join(at.listed, ", "), of);
  if (at.step > 1 && 2 * at.count * at.step > span)
    return fmt::format("the {} {}, {}, ... {}{}", several, first, first + at.step, at.last, of);
  return 2 * at.count < size ? fmt::format("{} of the {} {}{}", at.count, size, several, of) : "";
}

std::string WrongElements::pattern() const {
  std::vector<std::string> parts;
  for (size_t axis = 0; axis < shape_.size() && count_ > 1; ++axis) parts.push_back(pattern_along(axis));
  std::erase(parts, "");
  return join(parts, ", and ");
}

}  // namespace normcheck
