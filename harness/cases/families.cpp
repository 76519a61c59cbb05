#include "harness/cases/families.h"

#include <array>

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

using Row = const FamilyRow&;

void multiply(Row row, double factor) {
  for (double& x : row.x) x *= factor;
}

// Sets `share` of the row, at random, to `value`.
void scatter(Row row, double share, double value) {
  std::vector<double> chances(row.x.size());
  row.random.uniform(chances);
  for (size_t i = 0; i < chances.size(); ++i) row.x[i] = chances[i] < share ? value : row.x[i];
}

void spoil_middle_row(Row row, double value) {
  if (row.index == row.problem.rows() / 2) row.x[row.x.size() * 2 / 3] = value;
}

void normal(Row /*row*/) {}
void spread(Row row) { multiply(row, row.level); }
void large(Row row) { multiply(row, std::min(row.format.highest / 16, 0x1p30)); }
void huge(Row row) { multiply(row, row.format.highest / 16); }
void subnormal(Row row) { multiply(row, std::ldexp(0.25, row.format.min_exponent)); }
void near_eps(Row row) { multiply(row, std::sqrt(row.problem.has("eps") ? row.problem.number("eps") : 1e-5)); }
void zero(Row row) { std::fill(row.x.begin(), row.x.end(), 0); }
void constant(Row row) { std::fill(row.x.begin(), row.x.end(), row.level); }
void spike_first(Row row) { row.x.front() = row.level; }
void spike_last(Row row) { row.x.back() = row.level; }
void sparse(Row row) { scatter(row, 1 - row.level, 0); }
void nan(Row row) { spoil_middle_row(row, kNaN); }
void inf(Row row) { spoil_middle_row(row, kInfinity); }
void masked_start(Row row) { std::fill_n(row.x.begin(), row.x.size() * 3 / 4, -kInfinity); }

void masked(Row row) {
  double& kept = row.x[static_cast<size_t>(row.index) % row.x.size()];
  const double value = kept;
  scatter(row, row.level, -kInfinity);
  kept = value;
}

void masked_rows(Row row) {
  for (size_t i = 0; i < row.x.size(); ++i) {
    if (row.index % 4 == 1 || (row.x.size() > 1 && (row.index + i) % 3 == 1)) row.x[i] = -kInfinity;
  }
}

void offset(Row row) {
  for (double& x : row.x) x += row.level;
}

void integers(Row row) {
  for (double& x : row.x) x = std::rint(x + row.level);
}

void outliers(Row row) {
  for (size_t i = 7 % row.x.size(); i < row.x.size(); i += 251) row.x[i] *= row.level;
}

void flat(Row row) {
  constant(row);
  row.x.front() += 1.0 / 32;
}

void two_valued(Row row) {
  for (double& x : row.x) x = x > 0.5 ? row.level : -row.level;
}

void ramp(Row row) {
  const double slope = std::min(1.0, 8 / static_cast<double>(row.x.size()));
  for (size_t i = 0; i < row.x.size(); ++i) row.x[i] = row.level + slope * static_cast<double>(i);
  if (row.index % 2 == 1) std::reverse(row.x.begin(), row.x.end());
}

void codes(Row row) {
  const auto cols = static_cast<double>(row.x.size());
  const double first = (row.level * static_cast<double>(row.problem.rows()) + static_cast<double>(row.index)) * cols;
  for (size_t i = 0; i < row.x.size(); ++i) row.x[i] = first + static_cast<double>(i);
}

// Eight values for each code of y: its own, the tie above it, and three on either side of that.
void ties(Row row) {
  const Format& target = row.problem.type("y_type");
  const Grid grid = target.grid();
  const double scale = row.problem.has("scale") ? row.problem.number("scale") : 1;
  for (size_t i = 0; i < row.x.size(); ++i) {
    const uint64_t place = row.index * row.x.size() + i;
    const double value =
        target.decode(place / 8 % (uint64_t{1} << (target.is_4_bit() ? 4 : std::min(8 * target.bytes, 32))));
    const double half = std::isfinite(value) ? grid.ulp(value) / 2 : 0;
    const double tie = (value + (target.is_integer() ? half : std::copysign(half, value))) * scale;
    const std::array nudges = {0.0, row.format.grid().ulp(tie), half * 0x1p-26 * scale, half * 0x1p-8 * scale};
    const double nudge = half == 0 ? 0 : nudges[place % 8 / 2];
    row.x[i] = place % 8 == 0 ? value * scale : tie + (place % 2 == 0 ? nudge : -nudge);
  }
}

constexpr std::array kFamilies = std::to_array<Family>({
    {"normal", {}, "mean 0, standard deviation 1", normal},
    {"spread", 10, "normal with this standard deviation", spread},
    {"offset", 100, "normal with this mean", offset},
    {"outliers", 100, "one column in 251 is this many times larger", outliers},
    {"spike_first", 100, "normal, but the first element is this", spike_first},
    {"spike_last", 100, "normal, but the last element is this", spike_last},
    {"near_eps", {}, "the variance is about eps", near_eps},
    {"constant", 1.7, "all elements are this", constant},
    {"flat", 1.7, "the same, but the first is 1/32 more", flat},
    {"two_valued", 1.7, "plus or minus this", two_valued},
    {"ramp", -4, "even steps up from this, by 8 at most in all; odd rows run down", ramp},
    {"zero", {}, "all zero", zero},
    {"sparse", 0.05, "this share is normal, and the rest zero", sparse, false, 1},
    {"integers", 0, "normal with this mean, rounded to whole numbers, whose sums are exact", integers},
    {"large", {}, "squares overflow f16, but not f32", large},
    {"huge", {}, "near the largest value of the type", huge},
    {"subnormal", {}, "below the least normal value of the type", subnormal},
    {"nan", {}, "normal, with one NaN in the middle row", nan},
    {"inf", {}, "normal, with one infinity in the middle row", inf},
    {"masked", 0.5, "this share is minus infinity, but never a whole row", masked, false, 1},
    {"masked_start", {}, "the first three quarters are minus infinity", masked_start},
    {"masked_rows", {}, "every fourth row, and a third of the others, is minus infinity", masked_rows},
    {"ties", {}, "values at and beside each tie of y's type; 2048 cover an 8-bit one", ties},
    {"codes", 0, "the bit patterns in order, from this many whole tensors on", codes, true},
});

}  // namespace

std::span<const Family> families() { return kFamilies; }

InputKind InputKind::parse(std::string_view text) {
  const Setting setting = split_setting(text);
  const Family& family = require_named(kFamilies, "input family", setting.key);
  if (setting.value.empty()) return {&family, family.level.value_or(0)};
  if (!family.level) reject("the input family {} takes no value", family.name);
  return {&family, at(family.name, [&] {
            return family.gives_codes ? static_cast<double>(parse_integer(setting.value, 0, int64_t{1} << 32))
                                      : parse_number(setting.value);
          })};
}

std::string InputKind::text() const { return std::string(family->name) + (family->level ? "=" + to_text(level) : ""); }

}  // namespace normcheck
