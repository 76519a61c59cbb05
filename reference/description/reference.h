#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <vector>

namespace normcheck {

// How much can be said about a row of an output.
enum class BoundStatus {
  decided,
  tainted,    // a NaN or an infinity went in, so any that comes out is right
  overflows,  // sound arithmetic may leave the range of f32, so anything may come out
};

inline bool admits_nan(BoundStatus status) { return status == BoundStatus::tainted; }

// The status of what is made from both.
inline BoundStatus joint(BoundStatus a, BoundStatus b) { return std::max(a, b); }

// The error of an element for which sound arithmetic may give anything.
inline constexpr double kAnything = -std::numeric_limits<double>::infinity();

// The value of an element that a formula never sets, as in torch.empty. Nothing is due there. Moves and arithmetic hand
// a NaN's payload on.
inline constexpr double kUnset = std::bit_cast<double>(uint64_t{0x7FF8'0000'0000'0EE1});
inline bool is_unset(double value) {
  return std::bit_cast<uint64_t>(value) << 1 == std::bit_cast<uint64_t>(kUnset) << 1;
}

// An element is right if it lies in [round(value - allowance - error), round(value + allowance + error)].
struct Expected {
  std::span<const double> value;
  std::span<const double> error;      // what sound arithmetic may lose before the last rounding; or kAnything
  std::span<const double> allowance;  // for roundings that are convention; empty if there are none
  BoundStatus status = BoundStatus::decided;

  std::span<const double> cleared;  // the part of the error that the screen passes with no more ado
  std::span<const double> reached;  // 1 for the elements that a status of `tainted` is about, and 0 for the others

  [[nodiscard]] Expected part(size_t start, size_t count) const {
    const auto of = [&](std::span<const double> all) { return all.empty() ? all : all.subspan(start, count); };
    return {of(value), of(error), of(allowance), status, of(cleared), of(reached)};
  }
  [[nodiscard]] BoundStatus status_of(size_t element) const {
    return reached.empty() || reached[element] != 0 ? status : BoundStatus::decided;
  }
};

using Sink = std::function<void(std::string_view output, const Expected&)>;

class Tiles;

// What a caller needs of a reference, which may give more.
struct Focus {
  std::vector<std::string> outputs;  // all, if it names none
  bool needs_bounds = true;          // if not, the errors may be smaller than those of sound kernels
  // Without bounds: it needs only the rows from the first up to the second, if those are any.
  std::pair<int64_t, int64_t> rows;
};

// Formula and bound of one problem under one contract. It holds only what spans rows, so its size does not grow.
class Reference {
 public:
  virtual ~Reference() = default;
  // Gives this row of each output that has rows.
  virtual void row(int64_t index, const Sink& sink) = 0;
  // Gives each shared output, whole, over the rows that were asked for.
  virtual void finish(const Sink& /*sink*/) {}
  virtual void focus(const Focus& /*focus*/) {}
  // A faster way to judge the outputs, where they come straight from the formula.
  virtual Tiles* tiles() { return nullptr; }
};

}  // namespace normcheck
