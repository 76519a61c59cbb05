#include "reference/formula/primitives/functions.h"

#include <cfloat>

#include "reference/exact/exponential.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

using Kind = Function::Kind;
using std::abs, std::cos, std::erf, std::exp, std::log, std::sin, std::sqrt;

// These are written once for both scalars, and take three operands whether they use them or not.
template <class Formula>
Array values_of(const Arguments& arguments) {
  return tabulated(arguments.size,
                   [x = arguments.values](Index i) -> double { return Formula()(x[0][i], x[1][i], x[2][i]); });
}

template <class Formula>
Exact exact_value_of(const Exact& a, const Exact& b, const Exact& c) {
  return Formula()(a, b, c);
}

// In units of u. A result beyond f32 may be anything; one that is not finite is right as it is.
template <class Units>
Array errors_of(const Arguments& arguments, const Array& result) {
  return tabulated(arguments.size, [x = arguments.values, y = result.data()](Index i) {
    const double size = abs(y[i]);
    const double error = u * Units()(abs(x[0][i]), abs(x[1][i]), size) + kFlush;
    return size < kInfinity ? (size < FLT_MAX * (1 + u / 2) ? error : kNaN) : 0.0;
  });
}

template <class Formula, class Units>
Function rounding(std::string_view name, size_t arity, Kind kind, Formula /*formula*/, Units /*units*/,
                  std::array<std::string_view, 3> gradients) {
  return {name, arity, kind, values_of<Formula>, exact_value_of<Formula>, errors_of<Units>, gradients};
}

template <class Formula>
Function choice(std::string_view name, size_t arity, Formula /*formula*/, std::array<std::string_view, 3> gradients) {
  return {name, arity, Kind::choice, values_of<Formula>, exact_value_of<Formula>, nullptr, gradients};
}

template <class Formula>
Function step(std::string_view name, size_t arity, Kind kind, Formula /*formula*/) {
  return {name, arity, kind, values_of<Formula>};
}

Function with_pole(Function function, int operand) { return changed(function, &Function::pole, operand); }
Function wavy(Function function) { return changed(function, &Function::is_wavy, true); }

Function with_error(Function function, Array (*own_error)(const Arguments&, const Array&)) {
  return changed(function, &Function::own_error, own_error);
}

// An infinity must stand for itself, and never for a number that is too large for a double.
double capped_exp(double x) { return x < kInfinity ? exponential(std::min(x, 690.0)) : x; }
Exact capped_exp(const Exact& x) { return exp(x); }
double tanh_of(double x) { return std::tanh(x); }
Exact tanh_of(const Exact& x) { return 1 - 2 / (exp(x < 1000 ? 2 * x : 2000) + 1); }
double power(double a, double b) {
  return std::isfinite(a) && std::isfinite(b) ? std::clamp(std::pow(a, b), -1e300, 1e300) : std::pow(a, b);
}

Exact power(const Exact& a, const Exact& b) {
  if (a == 0) return b == 0 ? 1 : 0;
  return a < 0 ? std::pow(-1.0, static_cast<double>(b)) * exp(b * log(-a)) : exp(b * log(a));
}

// Kernels differ in whether a maximum keeps a NaN.
Array open_at_nan(const Arguments& arguments, const Array& /*result*/) {
  return tabulated(arguments.size,
                   [x = arguments.values](Index i) { return std::isunordered(x[0][i], x[1][i]) ? kNaN : 0; });
}

// A kernel may skip what it would multiply by zero, and so lose a NaN.
Array error_of_product(const Arguments& arguments, const Array& result) {
  return tabulated(arguments.size, [x = arguments.values, y = result.data()](Index i) {
    const double size = abs(y[i]);
    const double if_finite = size < FLT_MAX * (1 + u / 2) ? 2 * u * size + kFlush : kNaN;
    const double otherwise = (x[0][i] == 0) | (x[1][i] == 0) ? kNaN : 0.0;
    return size < kInfinity ? if_finite : otherwise;
  });
}

// At a kink or a NaN, a gradient may be that of either side, or between.
Array open_at_tie(const Arguments& /*arguments*/, const Array& result) {
  return tabulated(result.size(), [y = result.data()](Index i) { return y[i] == 0.5 ? 0.5 : 0.0; });
}

Array magnitudes(const Arguments& arguments, const Array& /*result*/) {
  return tabulated(arguments.size, [x = arguments.values](Index i) { return abs(x[0][i]); });
}

// As in PyTorch: to the nearest fp8, and towards zero to an integer.
Array codes(const Arguments& arguments) {
  Grid grid = arguments.type->grid();
  const bool truncates = !is_float(*arguments.type);
  grid.saturates = false;
  return tabulated(arguments.size,
                   [=, x = arguments.values[0]](Index i) { return grid.round(truncates ? std::trunc(x[i]) : x[i]); });
}

Array open_out_of_range(const Arguments& arguments, const Array& result) {
  return tabulated(result.size(), [&](Index i) {
    return std::isinf(result[i]) || (std::isnan(result[i]) && !arguments.type->has_nan()) ? kNaN : 0;
  });
}

// To so many bits, in the range of f32 or of f16. Autograd rounds a gradient where it has rounded the value.
template <int kBits, bool kIsHalf, bool kTruncates = false>
Function imitating(std::string_view name, std::string_view gradient) {
  const auto round = [](double a, double, double) {
    constexpr double kEpsilon = 2.0 / (1 << kBits);
    constexpr double kHighest = (2 - kEpsilon) * (kIsHalf ? 0x1p15 : 0x1p127);
    constexpr Grid kGrid{kEpsilon, kEpsilon * (kIsHalf ? 0x1p-14 : 0x1p-126), -kHighest, kHighest};
    return kTruncates && std::abs(a) < kInfinity ? std::trunc(a / kGrid.ulp(a)) * kGrid.ulp(a) : kGrid.round(a);
  };
  return {.name = name,
          .arity = 1,
          .kind = Kind::choice,
          .value = values_of<decltype(round)>,
          .gradients = {gradient},
          .is_imitation = true};
}

// NOLINTBEGIN(performance-unnecessary-value-param): the same lambdas take doubles in vector loops
std::vector<Function> make_table() {
  // By the operands' size, which pays for multiplying out, as in x a + b for (x - mean) a.
  const auto of_sum = [](double a, double b, double) { return 2 * (a + b); };
  // A fast form has an absolute error.
  const auto absolute = [](double, double, double y) { return 5 * (y + 1); };
  // And a fast sine reduces its argument in f32.
  const auto of_wave = [](double a, double, double y) { return 5 * (y + 1) + 2 * a; };
  const auto relative = [](double, double, double y) { return 5 * y; };
  const Function doubt =
      changed(step("doubt", 1, Kind::step, [](double, double, double) { return 0; }), &Function::keeps_error, true);
  return {
      rounding("add", 2, Kind::arithmetic, [](auto a, auto b, auto) { return a + b; }, of_sum, {"g", "g"}),
      rounding("sub", 2, Kind::arithmetic, [](auto a, auto b, auto) { return a - b; }, of_sum, {"g", "-g"}),
      with_error(rounding("mul", 2, Kind::arithmetic, [](auto a, auto b, auto) { return a * b; }, relative,
                          {"g * b", "g * a"}),
                 error_of_product),
      // A product with a reciprocal may stand for it.
      with_pole(rounding(
                    "div", 2, Kind::real, [](auto a, auto b, auto) { return a / b; },
                    [](double, double, double y) { return 4 * y; }, {"g / b", "-g * (a / b / b)"}),
                1),
      rounding("sqrt", 1, Kind::real, [](auto a, auto, auto) { return sqrt(a); }, relative, {"g / (2 * y)"}),
      with_pole(rounding("rsqrt", 1, Kind::real, [](auto a, auto, auto) { return 1 / sqrt(a); }, relative,
                         {"-0.5 * g * (y * y * y)"}),
                0),
      // As exp2 of a log2(e).
      rounding(
          "exp", 1, Kind::real, [](auto a, auto, auto) { return capped_exp(a); },
          [](double a, double, double y) { return y * (5 + 2 * std::min(a, 1e3)); }, {"g * y"}),
      rounding(
          "sigmoid", 1, Kind::real,
          [](auto a, auto, auto) { return 1 / (1 + capped_exp(a < -1e5 && -kInfinity < a ? 1e5 : -a)); },
          [](double a, double, double y) { return y * (5 + (1 - y) * (5 + 2 * std::min(a, 1e3))); },
          {"g * (1 - y) * y"}),
      rounding("log", 1, Kind::real, [](auto a, auto, auto) { return log(a); }, absolute, {"g / a"}),
      // As exp(b log a).
      rounding(
          "pow", 2, Kind::real, [](auto a, auto b, auto) { return power(a, b); },
          [](double a, double b, double y) { return y == 0 ? 0 : y * (5 + b * (2 + 4 * abs(log(a + DBL_MIN)))); },
          {"g * (b * a ** (b - 1))", "g * (y * log(a))"}),
      rounding("tanh", 1, Kind::real, [](auto a, auto, auto) { return tanh_of(a); }, absolute, {"g * (1 - y * y)"}),
      rounding("erf", 1, Kind::real, [](auto a, auto, auto) { return erf(a); }, absolute,
               {"2 / sqrt(pi) * exp(-(a * a)) * g"}),
      wavy(rounding("sin", 1, Kind::real, [](auto a, auto, auto) { return sin(a); }, of_wave, {"g * cos(a)"})),
      wavy(rounding("cos", 1, Kind::real, [](auto a, auto, auto) { return cos(a); }, of_wave, {"-g * sin(a)"})),

      choice("neg", 1, [](auto a, auto, auto) { return -a; }, {"-g"}),
      choice("abs", 1, [](auto a, auto, auto) { return a < 0 ? -a : a; }, {"g * (above(a, 0) - above(0, a))"}),
      with_error(
          choice("maximum", 2, [](auto a, auto b, auto) { return a < b || std::isnan(static_cast<double>(b)) ? b : a; },
                 {"g * above(a, b)", "g * above(b, a)"}),
          open_at_nan),
      with_error(
          choice("minimum", 2, [](auto a, auto b, auto) { return b < a || std::isnan(static_cast<double>(b)) ? b : a; },
                 {"g * above(b, a)", "g * above(a, b)"}),
          open_at_nan),
      choice("where", 3, [](auto a, auto b, auto c) { return 0.5 < a ? b : c; },
             {"", "where(a, g, 0)", "where(a, 0, g)"}),
      // Of two tensors of which at most one is not zero at each place.
      choice("overlay", 2, [](auto a, auto b, auto) { return a + b; }, {"g", "g"}),
      imitating<8, false>("as_bf16", "as_bf16(g)"),
      imitating<11, true>("as_f16", "as_f16(g)"),
      imitating<8, false>("as_bf16_alone", "g"),
      imitating<11, true>("as_f16_alone", "g"),
      imitating<11, false>("as_tf32", "g"),
      imitating<11, false, true>("cut_to_tf32", "g"),

      step("floor", 1, Kind::step, [](double a, double, double) { return std::floor(a); }),
      step("ceil", 1, Kind::step, [](double a, double, double) { return std::ceil(a); }),
      step("trunc", 1, Kind::step, [](double a, double, double) { return std::trunc(a); }),
      step("round", 1, Kind::step, [](double a, double, double) { return std::nearbyint(a); }),
      step("floor_divide", 2, Kind::step, [](double a, double b, double) { return std::floor(a / b); }),
      with_error(step("above", 2, Kind::step, [](double a, double b, double) { return a > b   ? 1
                                                                                      : a < b ? 0
                                                                                              : 0.5; }),
                 open_at_tie),
      // These are zero, but a kernel may be off there as far as it may be with a; or by all of a too.
      doubt,
      changed(with_error(doubt, magnitudes), &Function::name, std::string_view("slack")),
      {"encode", 1, Kind::step, codes, nullptr, open_out_of_range, {"g"}},

      step("less", 2, Kind::test, [](double a, double b, double) { return a < b; }),
      step("at_most", 2, Kind::test, [](double a, double b, double) { return a <= b; }),
      step("both", 2, Kind::test, [](double a, double b, double) { return a > 0.5 && b > 0.5; }),
      step("not", 1, Kind::test, [](double a, double, double) { return a < 0.5; }),
  };
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

std::span<const Function> functions() {
  static const std::vector<Function> table = [] {
    std::vector<Function> all = make_table();
    require_named(all, "function", "rsqrt").ulps = &Contract::rsqrt_ulps;
    require_named(all, "function", "exp").ulps = &Contract::exp_ulps;
    require_named(all, "function", "sigmoid").ulps = &Contract::exp_ulps;
    require_named(all, "function", "log").ulps = &Contract::log_ulps;
    return all;
  }();
  return table;
}

}  // namespace normcheck::formula
