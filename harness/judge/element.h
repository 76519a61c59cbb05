// The rule that every element is judged by.
#pragma once

#include <array>

#include "harness/judge/result.h"
#include "reference/description/reference.h"
#include "reference/formats/format.h"

namespace normcheck {

namespace cause {
inline constexpr std::string_view kWrongValue = "wrong value";
inline constexpr std::string_view kNotFinite = "not finite";
inline constexpr std::string_view kHidesNonFinite = "finite where the answer is not";
inline constexpr std::array kOfValues = {kWrongValue, kNotFinite, kHidesNonFinite};
inline constexpr std::string_view kGain = "off on average";
inline constexpr std::string_view kUnwritten = "left unwritten";
inline constexpr std::string_view kWriteOutside = "write outside the tensor";
inline constexpr std::string_view kInputModified = "input modified";
inline constexpr std::string_view kReadOutside = "read outside the tensor";
inline constexpr std::string_view kIndexWraps = "index wraps at 32 bits";
inline constexpr std::string_view kModeChanged = "floating-point mode left changed";
inline constexpr std::string_view kWrongInPlace = "wrong only in place";
inline constexpr std::string_view kWrongAtTimes = "wrong only in some runs";
inline constexpr std::string_view kWrongWhileTimed = "wrong only while timed";
inline constexpr std::string_view kBitsDiffer = "bits differ on a repeat";
inline constexpr std::string_view kBatchMatters = "bits depend on the batch";
inline constexpr std::string_view kAdmitsBlank = "zeros or NaN would pass";
inline constexpr std::string_view kMissing = "missing from the file";
inline constexpr std::string_view kNotGiven = "was not given";
inline constexpr std::string_view kTooWide = "bound too wide";
inline constexpr std::string_view kMayOverflow = "sound arithmetic may overflow";
inline constexpr std::string_view kNoScale = "scale is not a positive number";
}  // namespace cause

struct ElementVerdict {
  Verdict verdict = Verdict::pass;
  std::string_view cause;
  double score = 0;
  double low = 0;
  double high = 0;
};

// How far `value` is from the nearest real that rounds to `got`; negative if it rounds to `got` itself.
inline double distance_from_cell(const Grid& grid, double got, double value, double margin = 0) {
  // Just below a power of two the spacing is half of what it is above.
  const double inward = (value - got) * got < 0 ? 1 - 0x1p-30 : 1;
  return std::abs(got - value) - (0.5 - margin) * grid.ulp(got * inward);
}

// `grid` is that of `format`, perhaps made saturating or moved by a zero point.
ElementVerdict judge_element(const Format& format, const Grid& grid, double got, double value, double error,
                             double allowance, BoundStatus status);

}  // namespace normcheck
