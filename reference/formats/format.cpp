#include "reference/formats/format.h"

#include <array>
#include <cfloat>

#include "support/input_error.h"

namespace normcheck {
namespace {

constexpr std::array kFormats = std::to_array<Format>({
    {"f64", Encoding::ieee, 8, 11, 53, -1022, -DBL_MAX, DBL_MAX},
    {"f32", Encoding::ieee, 4, 8, 24, -126, -FLT_MAX, FLT_MAX},
    {"tf32", Encoding::ieee, 4, 8, 11, -126, -0x1.FFCp127, 0x1.FFCp127},
    {"bf16", Encoding::ieee, 2, 8, 8, -126, -0x1.FEp127, 0x1.FEp127},
    {"f16", Encoding::ieee, 2, 5, 11, -14, -65504, 65504},
    {"e4m3", Encoding::fn, 1, 4, 4, -6, -448, 448},
    {"e5m2", Encoding::ieee, 1, 5, 3, -14, -57344, 57344},
    {"e4m3fnuz", Encoding::fnuz, 1, 4, 4, -7, -240, 240},
    {"e5m2fnuz", Encoding::fnuz, 1, 5, 3, -15, -57344, 57344},
    {"e2m1", Encoding::finite, 1, 2, 2, 0, -6, 6},
    {"e2m1x2", Encoding::finite, 1, 2, 2, 0, -6, 6, 2},
    {"e8m0", Encoding::exponent, 1, 8, 1, -127, 0x1p-127, 0x1p127},
    // An integer is a float whose values are all subnormal, and one apart.
    {"i8", Encoding::integer, 1, 0, 9, 8, -128, 127},
    {"u8", Encoding::integer, 1, 0, 9, 8, 0, 255},
    {"i16", Encoding::integer, 2, 0, 17, 16, -0x1p15, 0x1p15 - 1},
    {"u16", Encoding::integer, 2, 0, 17, 16, 0, 0x1p16 - 1},
    {"i32", Encoding::integer, 4, 0, 33, 32, -0x1p31, 0x1p31 - 1},
    {"u32", Encoding::integer, 4, 0, 33, 32, 0, 0x1p32 - 1},
    {"i64", Encoding::integer, 8, 0, 52, 51, -0x1p49, 0x1p49},  // holds class indices, far below this range
});

}  // namespace

Grid Format::grid() const {
  const double epsilon = std::ldexp(1, 1 - precision);
  const bool saturates = !has_nan() || encoding == Encoding::exponent;
  return {epsilon, std::ldexp(epsilon, min_exponent), lowest, highest, saturates};
}

std::span<const Format> formats() { return kFormats; }

const Format& format(std::string_view name) { return require_named(kFormats, "dtype", name); }

}  // namespace normcheck
