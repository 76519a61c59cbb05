#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string_view>

namespace normcheck {

// How much can be said about a row of an output.
enum class BoundStatus {
  decided,
  limit,      // the formula gives NaN, and the values are its limit: either is right
  tainted,    // a NaN or an infinity went in, so any that comes out is right
  too_wide,   // the bound means nothing, yet the answer is finite
  overflows,  // sound arithmetic may leave the range of f32, so anything may come out
};

inline bool admits_nan(BoundStatus status) { return status == BoundStatus::limit || status == BoundStatus::tainted; }

// The status of what is made from both.
inline BoundStatus joint(BoundStatus a, BoundStatus b) {
  const auto [better, worse] = std::minmax(a, b);
  return admits_nan(better) && worse == BoundStatus::too_wide ? BoundStatus::overflows : worse;
}

// The error of an element for which sound arithmetic may give anything.
inline constexpr double kAnything = -std::numeric_limits<double>::infinity();

// An element is right if it lies in [round(value - allowance - error), round(value + allowance + error)].
struct Expected {
  std::span<const double> value;
  std::span<const double> error;      // what sound arithmetic may lose before the last rounding; or kAnything
  std::span<const double> allowance;  // for roundings that are convention; empty if there are none
  BoundStatus status = BoundStatus::decided;
};

using Sink = std::function<void(std::string_view output, const Expected&)>;

// A row of a norm, before its values and errors are written out. With t = (x - centre) scale, an element's value is
// t gain + shift, and its error is at least |gain| (floor + slope |t|).
struct Outline {
  std::span<const double> x;
  std::span<const double> gain;
  std::span<const double> shift;
  double centre;
  double scale;
  double floor;
  double slope;
};

// Formula and bound of one problem under one contract. It holds only what spans rows, so its size does not grow.
class Reference {
 public:
  virtual ~Reference() = default;
  // Gives this row of each output that has rows.
  virtual void row(int64_t index, const Sink& sink) = 0;
  // Gives each shared output, whole, over the rows that were asked for.
  virtual void finish(const Sink& /*sink*/) {}

  // If this is set, a reference may show it the outline of a row of an output. Where it returns true, it has learnt all
  // that it needs, and the sink does not get that row.
  std::function<bool(std::string_view output, const Outline&)> screen;
};

}  // namespace normcheck
