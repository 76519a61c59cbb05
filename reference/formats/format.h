#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "reference/formats/grid.h"

namespace normcheck {

enum class Encoding {
  ieee,      // the top exponent holds infinities and NaNs
  fn,        // no infinity; all ones is NaN
  fnuz,      // no infinity; the code of -0 is NaN
  finite,    // every code is a number; a byte with other bits set is none, and reads as NaN
  exponent,  // powers of two alone; all ones is NaN
  integer,
};

struct Format {
  std::string_view name;
  Encoding encoding;
  int bytes;
  int exponent_bits;
  int precision;     // significant bits, the hidden one included
  int min_exponent;  // of the least normal number
  double lowest;
  double highest;
  int packing = 1;  // values in one element; the first has the low bits

  [[nodiscard]] Grid grid() const;
  [[nodiscard]] bool has_infinity() const { return encoding == Encoding::ieee; }
  [[nodiscard]] bool has_nan() const { return encoding != Encoding::integer && encoding != Encoding::finite; }
  [[nodiscard]] bool is_integer() const { return encoding == Encoding::integer; }
  [[nodiscard]] bool is_4_bit() const { return encoding == Encoding::finite; }

  // Rounds as grid() does. An overflow becomes NaN where there is no infinity, and NaN becomes 0 where there is no NaN.
  [[nodiscard]] uint64_t encode(double value) const;
  [[nodiscard]] double decode(uint64_t code) const;

  // The same for arrays, which are packed if the format is.
  void store(std::span<const double> values, std::byte* codes) const;
  void load(const std::byte* codes, std::span<double> values) const;
};

std::span<const Format> formats();
// Throws InputError for an unknown name.
const Format& format(std::string_view name);

}  // namespace normcheck
