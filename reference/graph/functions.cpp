#include "reference/graph/functions.h"

#include <cfloat>

#include "reference/description/reference.h"
#include "reference/description/rounding.h"
#include "reference/exact/exponential.h"
#include "support/input_error.h"
#include "support/vectorized.h"

namespace normcheck::formula {
namespace {

using Kind = Function::Kind;
using std::abs, std::atan, std::cos, std::erf, std::exp, std::log, std::sin, std::sqrt;

// An element of the operands and of the result.
struct At {
  double a, b, y;
  const Grid& grid;
};

struct Slopes {
  double a, b = 0;
};

// A formula is written once for both scalars, and takes three operands whether it uses them or not.
template <class Formula>
NORMCHECK_VECTORIZED void values_of(const Arguments& arguments, double* __restrict results) {
  const auto [a, b, c] = arguments.values;
  for (int64_t i = 0, size = arguments.size; i < size; ++i) results[i] = Formula()(a[i], b[i], c[i]);
}

template <class Formula>
Exact exact_value_of(const Exact& a, const Exact& b, const Exact& c) {
  return Formula()(a, b, c);
}

template <class Slope, class Own>
NORMCHECK_VECTORIZED void linear_terms_of(const Arguments& arguments, const double* results, Linear linear) {
  const Grid grid = arguments.grid == nullptr ? Grid() : arguments.grid->grid();
  const double* a = arguments.values[0];
  const double* b = arguments.values[1];
  const int64_t size = arguments.size;
#pragma GCC ivdep
  for (int64_t i = 0; i < size; ++i) {
    const At at{a[i], b[i], results[i], grid};
    const Slopes slopes = Slope()(at);
    linear.slopes[0][i] = slopes.a;
    linear.slopes[1][i] = slopes.b;
    linear.own[i] = Own()(at);
  }
}

// A NaN or an infinity leaves no bound, and then only the exact value is cleared.
template <class Formula, class Slope, class Own, bool kHasFirst, bool kHasSecond>
void screen_run(const Arguments& arguments, const std::array<Spreads<const double>, 2>& operands, double* results,
                Spreads<double> spreads) {
  const Grid grid = arguments.grid == nullptr ? Grid() : arguments.grid->grid();
  const auto [a, b, c] = arguments.values;
  const auto [first, second] = operands;
  const int64_t size = arguments.size;
#pragma GCC ivdep
  for (int64_t i = 0; i < size; ++i) {
    const At at{a[i], b[i], Formula()(a[i], b[i], c[i]), grid};
    const Slopes slopes = Slope()(at);
    double worst = Own()(at);
    double variance = worst * worst * (1.0 / 3);
    if constexpr (kHasFirst) {
      worst += abs(slopes.a) * first.worsts[i];
      variance += slopes.a * slopes.a * first.variances[i];
    }
    if constexpr (kHasSecond) {
      worst += abs(slopes.b) * second.worsts[i];
      variance += slopes.b * slopes.b * second.variances[i];
    }
    // By bits, since a choice would make the loads above wait for it.
    const uint64_t kept = -static_cast<uint64_t>(variance < kInfinity);
    results[i] = at.y;
    spreads.worsts[i] = std::bit_cast<double>(std::bit_cast<uint64_t>(worst) & kept);
    spreads.variances[i] = std::bit_cast<double>(std::bit_cast<uint64_t>(variance) & kept);
  }
}

template <class Formula, class Slope, class Own>
NORMCHECK_VECTORIZED void screened_by(const Arguments& arguments, const std::array<Spreads<const double>, 2>& operands,
                                      double* results, Spreads<double> spreads) {
  const bool has_first = operands[0].worsts != nullptr;
  if (operands[1].worsts == nullptr) {
    has_first ? screen_run<Formula, Slope, Own, true, false>(arguments, operands, results, spreads)
              : screen_run<Formula, Slope, Own, false, false>(arguments, operands, results, spreads);
  } else {
    has_first ? screen_run<Formula, Slope, Own, true, true>(arguments, operands, results, spreads)
              : screen_run<Formula, Slope, Own, false, true>(arguments, operands, results, spreads);
  }
}

template <class Formula, class Slope, class Own>
Function row(std::string_view name, size_t arity, Kind kind, Formula /*value*/, Slope /*slopes*/, Own /*own*/,
             std::array<std::string_view, 3> gradients = {}) {
  Function function{
      name,    arity,    kind, values_of<Formula>, linear_terms_of<Slope, Own>, screened_by<Formula, Slope, Own>,
      nullptr, gradients};
  if constexpr (std::is_invocable_v<Formula, Exact, Exact, Exact>) function.exact = exact_value_of<Formula>;
  return function;
}

constexpr auto kFlat = [](At) { return Slopes{0}; };
constexpr auto kSteady = [](At) { return Slopes{1, 1}; };
constexpr auto kLosesNothing = [](At) { return 0.0; };

template <class Formula, class Own = decltype(kLosesNothing)>
Function step(std::string_view name, size_t arity, Kind kind, Formula formula, Own own = {}) {
  return row(name, arity, kind, formula, kFlat, own);
}

template <class Own = decltype(kLosesNothing)>
Function identity(std::string_view name, std::string_view gradient, Own own = {}) {
  return row(name, 1, Kind::choice, [](const auto& a, const auto&, const auto&) { return a; }, kSteady, own,
             {gradient});
}

Function with_pole(Function function, int operand) { return changed(function, &Function::pole, operand); }
Function with_ulps(Function function, int64_t Contract::*ulps) { return changed(function, &Function::ulps, ulps); }
Function wavy(Function function) { return changed(function, &Function::is_wavy, true); }
Function hidden(Function function) { return changed(function, &Function::is_offered, false); }
Function conditional(Function function) { return changed(function, &Function::has_condition, true); }
Function losing(Function function) { return changed(function, &Function::may_lose, true); }
Function storing(Function::Storing what, Function function) {
  return hidden(losing(changed(function, &Function::storing, what)));
}
Function keeping_error(Function function) { return changed(function, &Function::keeps_error, true); }

// An exponential is taken as exp2 of a log2(e).
double of_exponent(At at) { return 5 + 2 * std::min(abs(at.a), 1e3); }

// An infinity must stand for itself, and never for a number that is too large for a double.
double capped_exp(double x) { return x < kInfinity ? exponential(std::min(x, 690.0)) : x; }
Exact capped_exp(const Exact& x) { return exp(x); }

double sigmoid_of(double x) {
  const double y = 1 / (1 + exponential(std::min(-x, 690.0)));
  return x == -kInfinity ? 0 : y;
}

Exact sigmoid_of(const Exact& x) { return 1 / (1 + exp(x < -1e5 ? 1e5 : -x)); }

double tanh_of(double x) {
  const double near_zero = x * (1 + x * x * (-1.0 / 3 + x * x * (2.0 / 15 - x * x * (17.0 / 315))));
  const double elsewhere = std::copysign(1 - 2 / (capped_exp(2 * abs(x)) + 1), x);
  return abs(x) < 0x1p-6 ? near_zero : elsewhere;
}

Exact tanh_of(const Exact& x) { return 1 - 2 / (exp(x < 1000 ? 2 * x : 2000) + 1); }

double power(double a, double b) {
  return std::isfinite(a) && std::isfinite(b) ? std::clamp(std::pow(a, b), -1e300, 1e300) : std::pow(a, b);
}

Exact power(const Exact& a, const Exact& b) {
  if (a == 0) return b == 0 ? 1 : 0;
  return a < 0 ? std::pow(-1.0, static_cast<double>(b)) * exp(b * log(-a)) : exp(b * log(a));
}

// As in PyTorch: to the nearest fp8, and towards zero to an integer. Only e2m1 and e8m0 saturate.
void encode(const Arguments& arguments, double* codes) {
  Grid grid = arguments.grid->grid();
  grid.saturates = grid.saturates && is_float(*arguments.grid);
  const double* x = arguments.values[0];
  for (int64_t i = 0; i < arguments.size; ++i)
    codes[i] = grid.round(is_float(*arguments.grid) ? x[i] : std::trunc(x[i]));
}

void wrap(const Arguments& arguments, double* results) {
  const double period = arguments.grid->highest - arguments.grid->lowest + 1;
  const double* x = arguments.values[0];
  for (int64_t i = 0; i < arguments.size; ++i)
    results[i] = x[i] - period * std::floor((x[i] - arguments.grid->lowest) / period);
}

void code_of_value(const Arguments& arguments, double* codes) {
  for (int64_t i = 0; i < arguments.size; ++i) {
    const double x = arguments.values[0][i];
    codes[i] = is_unset(x) ? x : static_cast<double>(arguments.grid->encode(x));
  }
}

void value_of_code(const Arguments& arguments, double* values) {
  const double count = std::exp2(bits_of(*arguments.grid));
  for (int64_t i = 0; i < arguments.size; ++i) {
    const double code = arguments.values[0][i];
    values[i] =
        std::isnan(code) ? code : arguments.grid->decode(static_cast<uint64_t>(std::clamp(code, 0.0, count - 1)));
  }
}

// A double holds whole numbers only up to 2^53.
template <class Formula>
Function on_bits(std::string_view name, Formula /*formula*/) {
  const auto value = [](double a, double b, double) {
    const bool are_held = abs(a) < 0x1p63 && abs(b) < 0x1p63;
    return are_held ? static_cast<double>(Formula()(static_cast<int64_t>(a), static_cast<int64_t>(b))) : a + b;
  };
  const auto own = [](At at) { return std::max({abs(at.a), abs(at.b), abs(at.y)}) < 0x1p53 ? 0 : kNaN; };
  return changed(step(name, 2, Kind::step, value, own), &Function::is_on_bits, true);
}

// To so many bits, in the range of f32 or of f16. Autograd rounds a gradient where it has rounded the value.
template <int kBits, bool kIsHalf, bool kTruncates = false>
Function imitating(std::string_view name, std::string_view gradient) {
  const auto round = [](double a, double, double) {
    constexpr double kEpsilon = 2.0 / (1 << kBits);
    constexpr double kHighest = (2 - kEpsilon) * (kIsHalf ? 0x1p15 : 0x1p127);
    constexpr Grid kGrid{kEpsilon, kEpsilon * (kIsHalf ? 0x1p-14 : 0x1p-126), -kHighest, kHighest};
    return kTruncates && abs(a) < kInfinity ? std::trunc(a / kGrid.ulp(a)) * kGrid.ulp(a) : kGrid.round(a);
  };
  return hidden(
      changed(row(name, 1, Kind::choice, round, kSteady, kLosesNothing, {gradient}), &Function::is_imitation, true));
}

// NOLINTBEGIN(performance-unnecessary-value-param): the same lambdas take doubles in vector loops
std::vector<Function> rounding_functions() {
  // By the operands' size, which pays for multiplying out, as in x a + b for (x - mean) a.
  const auto of_sum = [](At at) { return 2 * u * (abs(at.a) + abs(at.b)); };
  const auto relative = [](At at) { return 5 * u * abs(at.y); };
  // A fast form has an absolute error.
  const auto absolute = [](At at) { return 5 * u * (abs(at.y) + 1); };
  // And a fast sine reduces its argument in f32.
  const auto of_wave = [](At at) { return u * (5 * (abs(at.y) + 1) + 2 * abs(at.a)); };
  return {
      row("add", 2, Kind::arithmetic, [](auto a, auto b, auto) { return a + b; }, kSteady, of_sum, {"g", "g"}),
      row(
          "sub", 2, Kind::arithmetic, [](auto a, auto b, auto) { return a - b; }, [](At) { return Slopes{1, -1}; },
          of_sum, {"g", "-g"}),
      hidden(row(
          "plain_sub", 2, Kind::arithmetic, [](auto a, auto b, auto) { return a - b; },
          [](At) { return Slopes{1, -1}; }, [](At at) { return 2 * u * abs(at.y); }, {"g", "-g"})),
      // The first operand may be multiplied by log2(e) beforehand.
      hidden(row(
          "scaled_sub", 2, Kind::arithmetic, [](auto a, auto b, auto) { return a - b; },
          [](At) { return Slopes{1, -1}; }, [](At at) { return u * (abs(at.a) + 2 * abs(at.y)); }, {"g", "-g"})),
      // A sum of exponentials, as it follows from its maximum b and a rounded lse = b + log(a).
      hidden(row(
          "from_lse", 2, Kind::arithmetic, [](auto a, auto, auto) { return a; }, [](At) { return Slopes{1, 0}; },
          [](At at) { return 2 * u * abs(at.a * at.b); }, {"g", ""})),
      row(
          "mul", 2, Kind::arithmetic, [](auto a, auto b, auto) { return a * b; },
          [](At at) { return Slopes{at.b, at.a}; }, [](At at) { return 2 * u * abs(at.y); }, {"g * b", "g * a"}),
      // A product with a reciprocal may stand for it.
      with_pole(row(
                    "div", 2, Kind::real, [](auto a, auto b, auto) { return a / b; },
                    [](At at) { return Slopes{1 / at.b, -at.y * (1 / at.b)}; }, [](At at) { return 4 * u * abs(at.y); },
                    {"g / b", "-g * (a / b / b)"}),
                1),
      row(
          "sqrt", 1, Kind::real, [](auto a, auto, auto) { return sqrt(a); }, [](At at) { return Slopes{0.5 / at.y}; },
          relative, {"g / (2 * y)"}),
      with_ulps(
          with_pole(row(
                        "rsqrt", 1, Kind::real, [](auto a, auto, auto) { return 1 / sqrt(a); },
                        [](At at) { return Slopes{-0.5 * at.y * at.y * at.y}; }, relative, {"-0.5 * g * (y * y * y)"}),
                    0),
          &Contract::rsqrt_ulps),
      with_ulps(row(
                    "exp", 1, Kind::real, [](auto a, auto, auto) { return capped_exp(a); },
                    [](At at) { return Slopes{at.y}; }, [](At at) { return u * (at.y * of_exponent(at)); }, {"g * y"}),
                &Contract::exp_ulps),
      with_ulps(row(
                    "sigmoid", 1, Kind::real, [](auto a, auto, auto) { return sigmoid_of(a); },
                    [](At at) { return Slopes{at.y * (1 - at.y)}; },
                    [](At at) { return u * (at.y * (5 + (1 - at.y) * of_exponent(at))); }, {"g * (1 - y) * y"}),
                &Contract::exp_ulps),
      with_ulps(row(
                    "log", 1, Kind::real, [](auto a, auto, auto) { return log(a); },
                    [](At at) { return Slopes{1 / at.a}; }, absolute, {"g / a"}),
                &Contract::log_ulps),
      // As exp(b log a).
      row(
          "pow", 2, Kind::real, [](auto a, auto b, auto) { return power(a, b); },
          [](At at) { return Slopes{at.a == 0 ? 0 : at.b * at.y / at.a, at.y * log(abs(at.a) + DBL_MIN)}; },
          [](At at) {
            return u * (at.y == 0 ? 0 : abs(at.y) * (5 + abs(at.b) * (2 + 4 * abs(log(abs(at.a) + DBL_MIN)))));
          },
          {"g * (b * a ** (b - 1))", "g * (y * log(a))"}),
      with_ulps(row(
                    "tanh", 1, Kind::real, [](auto a, auto, auto) { return tanh_of(a); },
                    [](At at) { return Slopes{1 - at.y * at.y}; }, absolute, {"g * (1 - y * y)"}),
                &Contract::tanh_ulps),
      row(
          "erf", 1, Kind::real, [](auto a, auto, auto) { return erf(a); },
          [](At at) { return Slopes{2 * std::numbers::inv_sqrtpi * exponential(-at.a * at.a)}; }, absolute,
          {"2 / sqrt(pi) * exp(-(a * a)) * g"}),
      row(
          "atan", 1, Kind::real, [](auto a, auto, auto) { return atan(a); },
          [](At at) { return Slopes{1 / (1 + at.a * at.a)}; }, absolute, {"g / (1 + a * a)"}),
      wavy(row(
          "sin", 1, Kind::real, [](auto a, auto, auto) { return sin(a); }, [](At at) { return Slopes{cos(at.a)}; },
          of_wave, {"g * cos(a)"})),
      wavy(row(
          "cos", 1, Kind::real, [](auto a, auto, auto) { return cos(a); }, [](At at) { return Slopes{-sin(at.a)}; },
          of_wave, {"-g * sin(a)"})),
  };
}

std::vector<Function> choices() {
  // Kernels differ in whether a maximum keeps a NaN.
  const auto open_at_nan = [](At at) { return std::isunordered(at.a, at.b) ? kNaN : 0.0; };
  const auto of_taken = [](At at) { return Slopes{at.y == at.a ? 1.0 : 0.0, at.y == at.a ? 0.0 : 1.0}; };
  const auto by_condition = [](At at) { return Slopes{0.5 < at.a ? 1.0 : 0.0, 0.5 < at.a ? 0.0 : 1.0}; };
  const auto is_nan = [](auto x) { return std::isnan(static_cast<double>(x)); };
  using IsNan = decltype(is_nan);
  return {
      row(
          "neg", 1, Kind::choice, [](auto a, auto, auto) { return -a; }, [](At) { return Slopes{-1}; }, kLosesNothing,
          {"-g"}),
      row(
          "abs", 1, Kind::choice, [](auto a, auto, auto) { return a < 0 ? -a : a; },
          [](At at) { return Slopes{at.a < 0 ? -1.0 : 1.0}; }, kLosesNothing, {"g * (above(a, 0) - above(0, a))"}),
      row("maximum", 2, Kind::choice, [](auto a, auto b, auto) { return (a < b) | IsNan()(b) ? b : a; }, of_taken,
          open_at_nan, {"g * above(a, b)", "g * above(b, a)"}),
      row("minimum", 2, Kind::choice, [](auto a, auto b, auto) { return (b < a) | IsNan()(b) ? b : a; }, of_taken,
          open_at_nan, {"g * above(b, a)", "g * above(a, b)"}),
      conditional(row("where", 3, Kind::choice, [](auto a, auto b, auto c) { return 0.5 < a ? b : c; }, by_condition,
                      kLosesNothing, {"", "masked(a, g, 0)", "masked(a, 0, g)"})),
      // The same, where a kernel may multiply by the mask or add it, so that a NaN of the other branch comes through.
      conditional(row("masked", 3, Kind::choice, [](auto a, auto b, auto c) { return 0.5 < a ? b : c; }, by_condition,
                      kLosesNothing, {"", "masked(a, g, 0)", "masked(a, 0, g)"})),
      // Of two tensors of which at most one is not zero at each place.
      row("overlay", 2, Kind::choice, [](auto a, auto b, auto) { return a + b; }, kSteady, kLosesNothing, {"g", "g"}),
      hidden(identity("detach", "")),
      // A kernel may compute it by another way than it does the rest, so that their errors need not cancel.
      hidden(identity("anew", "g")),
      // It may be rounded to the grid. That is relative to the value, since a kernel may round a multiple of it.
      storing(Function::Storing::any_multiple,
              identity("stored", "g",
                       [](At at) { return at.grid.epsilon / 2 * abs(at.y) + std::min(at.grid.least / 2, abs(at.y)); })),
      // The same where it is this very value that a kernel rounds, or does not.
      storing(Function::Storing::the_value,
              identity("may_round", "g", [](At at) { return abs(at.grid.round(at.y) - at.y); })),
      // A matrix unit cuts or rounds it to 11 bits.
      hidden(losing(identity("tf32", "g", [](At at) { return 0x1p-10 * abs(at.y); }))),
      imitating<8, false>("as_bf16", "as_bf16(g)"),
      imitating<11, true>("as_f16", "as_f16(g)"),
      imitating<8, false>("as_bf16_alone", "g"),
      imitating<11, true>("as_f16_alone", "g"),
      imitating<24, false>("as_f32", "g"),
      imitating<11, false>("as_tf32", "g"),
      imitating<11, false, true>("cut_to_tf32", "g"),
  };
}

std::vector<Function> steps() {
  const auto zero = [](double, double, double) { return 0.0; };
  // fp8 can say NaN, but casts differ in what they make of an overflow.
  const auto open_out_of_range = [](At at) {
    const bool is_integer = at.grid.least == 1;
    return (std::isinf(at.y) && (is_integer || at.grid.epsilon > 0x1p-7)) || (std::isnan(at.y) && is_integer) ? kNaN
                                                                                                              : 0;
  };
  Function codes = hidden(row("encode", 1, Kind::step, zero, kFlat, open_out_of_range, {"g"}));
  return {
      step("floor", 1, Kind::step, [](double a, double, double) { return std::floor(a); }),
      step("ceil", 1, Kind::step, [](double a, double, double) { return std::ceil(a); }),
      step("trunc", 1, Kind::step, [](double a, double, double) { return std::trunc(a); }),
      step("round", 1, Kind::step, [](double a, double, double) { return std::nearbyint(a); }),
      step("floor_divide", 2, Kind::step, [](double a, double b, double) { return std::floor(a / b); }),
      // At a kink or a NaN, a gradient may be that of either side, or between.
      step(
          "above", 2, Kind::step, [](double a, double b, double) { return a > b ? 1.0 : (a < b ? 0.0 : 0.5); },
          [](At at) { return at.y == 0.5 ? 0.5 : 0.0; }),
      // These are zero, but a kernel may be off there as far as it may be with a; or by all of a too.
      keeping_error(row("doubt", 1, Kind::step, zero, kSteady, kLosesNothing)),
      keeping_error(losing(row("slack", 1, Kind::step, zero, kSteady, [](At at) { return abs(at.a); }))),
      changed(codes, &Function::value, &encode),
      changed(hidden(step("wrap", 1, Kind::step, zero)), &Function::value, &wrap),
      // A NaN has many codes.
      changed(hidden(step("code_of", 1, Kind::step, zero, [](At at) { return std::isnan(at.a) ? kNaN : 0; })),
              &Function::value, &code_of_value),
      changed(hidden(step("value_of", 1, Kind::step, zero)), &Function::value, &value_of_code),
      on_bits("bit_and", std::bit_and<>()),
      on_bits("bit_or", std::bit_or<>()),
      on_bits("bit_xor", std::bit_xor<>()),
      on_bits("shift_left", [](int64_t a, uint64_t b) { return b < 64 ? a << b : 0; }),
      on_bits("shift_right", [](int64_t a, uint64_t b) { return a >> std::min<uint64_t>(b, 63); }),

      step("less", 2, Kind::test, [](double a, double b, double) { return a < b ? 1.0 : 0.0; }),
      step("at_most", 2, Kind::test, [](double a, double b, double) { return a <= b ? 1.0 : 0.0; }),
      step("both", 2, Kind::test, [](double a, double b, double) { return (a > 0.5) & (b > 0.5) ? 1.0 : 0.0; }),
      step("not", 1, Kind::test, [](double a, double, double) { return a < 0.5 ? 1.0 : 0.0; }),
  };
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

std::span<const Function> functions() {
  static const std::vector<Function> table = rounding_functions() + choices() + steps();
  return table;
}

}  // namespace normcheck::formula
