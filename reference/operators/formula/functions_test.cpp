// Each row of the table of functions, against the exact reference and against finite differences.
#include "reference/graph/functions.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "reference/operators/formula/testing.h"

namespace normcheck::formula::testing {
namespace {

using Point = std::array<double, 3>;

double value_at(const Function& function, const Point& x) {
  double value = 0;
  function.value({{x.data(), &x[1], &x[2]}, 1, &format("bf16")}, &value);
  return value;
}

double slope_at(const Function& function, Point x, size_t operand) {
  constexpr double kStep = 1e-6;
  x[operand] += kStep;
  const double above = value_at(function, x);
  x[operand] -= 2 * kStep;
  return (above - value_at(function, x)) / (2 * kStep);
}

std::vector<double> gradients_at(const Function& function, const Point& x) {
  const std::string arguments = std::string("a, b, c").substr(0, 3 * function.arity - 2);
  const Operator& op =
      formula_of(fmt::format("y = {}({}{})", function.name, function.has_condition ? "0.5 < " : "", arguments),
                 "a = 'n'\nb = 'n'\nc = 'n'");
  const Numbers found =
      evaluate({*backward_pass(op), "f32", {1}, {}}, {{"a", {x[0]}}, {"b", {x[1]}}, {"c", {x[2]}}, {"dy", {1}}}).values;
  std::vector<double> gradients;
  for (const char* name : {"da", "db", "dc"}) gradients.push_back(found.contains(name) ? found.at(name)[0] : 0);
  return gradients;
}

void expect_consistent(const Function& function, const Point& x) {
  const double value = value_at(function, x);
  if (!std::isfinite(value)) return;
  const auto is_near = [](double a, double b, double share) { return std::abs(a - b) <= share * (1 + std::abs(b)); };
  if (function.exact != nullptr)
    RC_ASSERT(is_near(value, static_cast<double>(function.exact(x[0], x[1], x[2])), 1e-14));

  std::array<double, 2> slopes{};
  double own = 0;
  const Arguments arguments{{x.data(), &x[1], &x[2]}, 1, &format("bf16")};
  function.linearize(arguments, &value, {{slopes.data(), &slopes[1]}, &own});
  const bool rounds = function.kind <= Function::Kind::real;
  if (rounds) RC_ASSERT(own >= std::abs(static_cast<float>(value) - value) && own < 1e-5 * (1 + std::abs(value)));
  if (function.kind > Function::Kind::choice || function.is_imitation) return;

  const std::vector<double> gradients = function.is_offered ? gradients_at(function, x) : std::vector<double>();
  const std::array<double, 2> errors = {1e-7, 1e-14};
  std::array<Spreads<const double>, 2> spreads{};
  double due = own;
  for (size_t k = function.first_value(); k < function.arity; ++k) {
    const double slope = slope_at(function, x, k);
    RC_ASSERT(is_near(slopes[k - function.first_value()], slope, 1e-6));
    if (!gradients.empty()) RC_ASSERT(is_near(gradients[k], slope, 1e-6));
    spreads[k - function.first_value()] = {errors.data(), &errors[1]};
    due += std::abs(slope) * errors[0];
  }
  double worst = 0;
  double variance = 0;
  double screened = 0;
  function.screen(arguments, spreads, &screened, {&worst, &variance});
  RC_ASSERT(screened == value);
  RC_ASSERT(std::abs(worst - due) < 1e-5 * due + 1e-12 && variance <= worst * worst * (1 + 1e-9));
}

TEST(FormulaFunctions, HaveSlopesErrorsAndGradientsThatFitTheirValues) {
  EXPECT_TRUE(rc::check([] {
    // These stay clear of poles, kinks and each other.
    const auto number = [](double offset) { return *rc::gen::resize(100, rc::gen::inRange(-12, 12)) / 4.0 + offset; };
    const Point x = {number(0.125), number(0.1875), number(0.0625)};
    const Function& function = functions()[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, functions().size()))];
    RC_LOG() << function.name << " at " << x[0] << ", " << x[1];
    expect_consistent(function, x);
  }));
}

}  // namespace
}  // namespace normcheck::formula::testing
