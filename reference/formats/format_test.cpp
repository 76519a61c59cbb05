#include "reference/formats/format.h"

#include <gtest/gtest.h>
#include <mpfr.h>
#include <rapidcheck.h>

#include <cstring>

namespace normcheck {
namespace {

// The formats as their specifications give them, apart from our table.
struct Specified {
  const char* name;
  int exponent_bits;
  int fraction_bits;
  int bias;
  double highest;
};

constexpr std::array kNarrow = std::to_array<Specified>({
    {"bf16", 8, 7, 127, 3.3895313892515355e38},
    {"f16", 5, 10, 15, 65504},
    {"e4m3", 4, 3, 7, 448},
    {"e5m2", 5, 2, 15, 57344},
    {"e4m3fnuz", 4, 3, 8, 240},
    {"e5m2fnuz", 5, 2, 16, 57344},
});
constexpr Specified kF32 = {"f32", 8, 23, 127, 3.4028234663852886e38};
constexpr Specified kTf32 = {"tf32", 8, 10, 127, 3.4011621342146535e38};

double value_of(const Specified& spec, uint64_t magnitude) {
  const auto exponent = static_cast<int>(magnitude >> spec.fraction_bits);
  const double fraction = std::ldexp(magnitude % (1U << spec.fraction_bits), -spec.fraction_bits);
  return exponent == 0 ? std::ldexp(fraction, 1 - spec.bias) : std::ldexp(1 + fraction, exponent - spec.bias);
}

double round_with_mpfr(const Specified& spec, double value, bool saturate) {
  mpfr_set_emin(2 - spec.bias - spec.fraction_bits);
  mpfr_t number;
  mpfr_init2(number, spec.fraction_bits + 1);
  mpfr_subnormalize(number, mpfr_set_d(number, value, MPFR_RNDN), MPFR_RNDN);
  const double rounded = mpfr_get_d(number, MPFR_RNDN);
  mpfr_clear(number);
  return std::abs(rounded) <= spec.highest ? rounded : std::copysign(saturate ? spec.highest : kInfinity, value);
}

void expect_rounds_as_mpfr(const Specified& spec, double value) {
  const Format& ours = format(spec.name);
  const double expected = round_with_mpfr(spec, value, false);
  ASSERT_EQ(ours.grid().round(value), expected) << spec.name << " " << value;
  ASSERT_EQ(ours.grid().saturating().round(value), round_with_mpfr(spec, value, true)) << spec.name << " " << value;

  uint64_t code = 0;
  double stored = 0;
  ours.store({&value, 1}, reinterpret_cast<std::byte*>(&code));
  ours.load(reinterpret_cast<std::byte*>(&code), {&stored, 1});
  ASSERT_EQ(code, ours.encode(value)) << spec.name << " " << value;
  ASSERT_TRUE(std::isinf(expected) && !ours.has_infinity() ? std::isnan(stored) : stored == expected)
      << spec.name << " " << value;
}

TEST(Format, DecodesAndEncodesEveryFiniteCode) {
  for (const Specified& spec : kNarrow) {
    const Format& ours = format(spec.name);
    const uint64_t sign = 1U << (spec.exponent_bits + spec.fraction_bits);
    for (uint64_t code = 0; code < sign && value_of(spec, code) <= spec.highest; ++code) {
      ASSERT_EQ(ours.decode(code), value_of(spec, code)) << spec.name << " " << code;
      ASSERT_EQ(ours.encode(value_of(spec, code)), code) << spec.name;
      if (code == 0) continue;
      ASSERT_EQ(ours.decode(code | sign), -value_of(spec, code)) << spec.name << " " << code;
      ASSERT_EQ(ours.encode(-value_of(spec, code)), code | sign) << spec.name;
    }
  }
}

TEST(Format, RoundsEveryCodeAndEveryTieAsMpfrDoes) {
  for (const Specified& spec : kNarrow) {
    for (uint64_t code = 0; value_of(spec, code) <= spec.highest && !HasFatalFailure(); ++code) {
      const double tie = (value_of(spec, code) + value_of(spec, code + 1)) / 2;
      for (const double value : {value_of(spec, code), tie, std::nextafter(tie, 0), std::nextafter(tie, kInfinity)}) {
        expect_rounds_as_mpfr(spec, value);
        expect_rounds_as_mpfr(spec, -value);
      }
    }
  }
}

TEST(Format, RoundsAnyDoubleAsMpfrDoes) {
  EXPECT_TRUE(rc::check([](int64_t significand) {
    const double value =
        std::ldexp(static_cast<double>(significand), *rc::gen::resize(100, rc::gen::inRange(-220, 140)));
    for (const Specified& spec : kNarrow) expect_rounds_as_mpfr(spec, value);
    for (const Specified& spec : {kF32, kTf32}) {
      expect_rounds_as_mpfr(spec, value);
      const double near = round_with_mpfr(spec, value, true);
      expect_rounds_as_mpfr(spec, near + format(spec.name).grid().ulp(near) / 2);
    }
    RC_ASSERT(format("f64").encode(value) == std::bit_cast<uint64_t>(value));
    RC_ASSERT(format("f64").decode(std::bit_cast<uint64_t>(value)) == value);
  }));
}

TEST(Format, RoundsIntegersAndTheirTiesAsMpfrDoes) {
  mpfr_t number;
  mpfr_init2(number, 64);
  for (int half = -600; half <= 600; ++half) {
    for (const double value : {half / 2.0, half / 2.0 + 0x1p-40, half / 2.0 - 0x1p-40}) {
      mpfr_set_emin(-1000);
      mpfr_set_d(number, value, MPFR_RNDN);
      const int64_t nearest = mpfr_get_si(number, MPFR_RNDN);
      EXPECT_EQ(format("i8").encode(value), static_cast<uint8_t>(std::clamp<int64_t>(nearest, -128, 127))) << value;
      EXPECT_EQ(format("u8").decode(format("u8").encode(value)), std::clamp<int64_t>(nearest, 0, 255)) << value;
    }
  }
  mpfr_clear(number);
  EXPECT_EQ(format("i8").decode(0x80), -128);
  EXPECT_EQ(format("i64").decode(format("i64").encode(-100)), -100);
}

TEST(Format, HasItsOwnSpecialCodes) {
  const auto count = [](const char* name, auto is) {
    int found = 0;
    for (uint64_t code = 0; code < (1U << (8 * format(name).bytes)); ++code)
      found += is(format(name).decode(code)) ? 1 : 0;
    return found;
  };
  const auto specials = [&](const char* name) {
    return std::pair(count(name, [](double value) { return std::isnan(value); }),
                     count(name, [](double value) { return std::isinf(value); }));
  };
  EXPECT_EQ(specials("bf16"), std::pair(254, 2));
  EXPECT_EQ(specials("f16"), std::pair(2046, 2));
  EXPECT_EQ(specials("e4m3"), std::pair(2, 0));
  EXPECT_EQ(specials("e5m2"), std::pair(6, 2));
  EXPECT_EQ(specials("e4m3fnuz"), std::pair(1, 0));
  EXPECT_EQ(specials("e5m2fnuz"), std::pair(1, 0));
  EXPECT_EQ(format("e4m3fnuz").encode(kNaN), 0x80);
  EXPECT_EQ(format("e4m3fnuz").encode(-1e-9), 0);
  EXPECT_EQ(format("e4m3").encode(-1e-9), 0x80);
  EXPECT_EQ(format("e5m2").encode(-kInfinity), 0xFC);
  EXPECT_EQ(format("e8m0").decode(127), 1);
  EXPECT_EQ(format("e8m0").encode(0x1p-127), 0);
  EXPECT_TRUE(std::isnan(format("e8m0").decode(0xFF)));
}

TEST(Format, RoundsInOneStep) { EXPECT_EQ(format("e4m3").grid().round(1.0625 + 0x1p-30), 1.125); }

}  // namespace
}  // namespace normcheck
