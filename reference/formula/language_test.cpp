#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <numeric>

#include "reference/formula/testing.h"
#include "support/input_error.h"

namespace normcheck::formula::testing {
namespace {

using ::testing::DoubleNear, ::testing::HasSubstr, ::testing::Pointwise;

std::vector<double> values_of(const std::string& expression) {
  const Problem problem(formula_of("y = " + expression, "x = 'rows cols'"), "f32", {2, 3}, {});
  return evaluate(problem, {{"x", {1, -2, 3, 4, 0.5, -6}}}).values.at("y");
}

TEST(FormulaLanguage, GivesWhatItsFunctionsMean) {
  const std::map<std::string, std::vector<double>> due = {
      {"2 - x * 3 ** 2 / -9", {3, 0, 5, 6, 2.5, -4}},
      {"-x ** 2", {-1, -4, -9, -16, -0.25, -36}},
      {"x % 3 + cols // 2", {2, 2, 1, 2, 1.5, 1}},
      {"where(x > 0 & x != 3 | x == -6, x, 0)", {1, 0, 0, 4, 0.5, -6}},
      {"mean(x, axis=[0, 1]) + var(slice(x, 1, 0, 2), 1, correction=1)", {4.5 + 0.5 / 6, 6.125 + 0.5 / 6}},
      {"concat([flip(x), min(x)], 1)", {3, -2, 1, -2, -6, 0.5, 4, -6}},
      {"cumsum(x) * prod(x, 0)", {4, 1, -36, 16, -4.5, 27}},
      {"x @ transpose(x)", {14, -15, -15, 52.25}},
      {"gather(x, argmax(x)) + take(tensor([10, 20]), reshape(arange(rows) % 2, [rows, 1]))", {13, 24}},
      {"pad(x, [1, -1], 7)", {7, 1, -2, 7, 4, 0.5}},
      {"max_pool(x, [2], 2, ceil=true)", {1, 3, 4, -6}},
      {"conv(reshape(x, [rows, 1, cols]), reshape(tensor([1, 2]), [1, 1, 2]))", {-3, 4, 5, -11.5}},
      {"f32(e4m3(x * 1.1)) + i8(x * 1.9)", {2.125, -5.25, 8.25, 11.5, 0.5625, -17.5}},
  };
  for (const auto& [expression, values] : due)
    EXPECT_THAT(values_of(expression), Pointwise(DoubleNear(1e-12), values)) << expression;
}

const std::vector<std::string>& smooth_expressions() {
  static const std::vector<std::string> all = {
      "x * w / (abs(x) + 1) - sqrt(x * x + 1) + log(1 + w * w) * abs(x) ** 1.5",
      "silu(x) * gelu(w) + gelu_tanh(x) + sin(x) * cos(w) + maximum(x, w) * exp(w)",
      "(x - mean(x)) * rsqrt(var(x) + 1e-3) * w",
      "softmax(x * w) + log_softmax(x, 0) + logsumexp(x + w)",
      "cumsum(x, 0) * cumprod(x) * max(x * w)",
      "transpose(x) @ tanh(x * w) @ flip(w)",
      "gather(x, argmin(x)) * concat([slice(x, 1, 1), pad(slice(x, 1, 0, 1), [0, 0])]) * w",
      "conv(reshape(x, [1, rows, cols]), broadcast(slice(w, 0, 0, 2), [rows, 1, 2]), 2, 1, groups=rows)",
      "conv_transpose(reshape(x, [rows, 1, cols]), reshape(w, [1, 1, cols]), 2, 1)",
      "avg_pool(x * w, [2, 2], 1, 1)",
  };
  return all;
}

TEST(FormulaGradients, AreThoseOfFiniteDifferences) {
  std::mt19937 random(1);
  for (const std::string& expression : smooth_expressions()) {
    const Operator& op = formula_of("y = " + expression, "x = 'rows cols'\nw = 'cols'");
    const Problem backward(*backward_pass(op), "f32", {3, 4}, {});
    const Numbers given = random_inputs(backward, random);
    const auto loss_at = [&](const std::string& name, size_t index, double step) {
      Numbers moved = given;
      moved[name][index] += step;
      const std::vector<double> y = evaluate({op, "f32", {3, 4}, {}}, moved).values.at("y");
      return std::inner_product(y.begin(), y.end(), given.at("dy").begin(), 0.0);
    };
    const Evaluated gradients = evaluate(backward, given);
    for (const std::string name : {"x", "w"}) {
      for (size_t i = 0; i < given.at(name).size(); ++i)
        EXPECT_NEAR(gradients.values.at("d" + name)[i], (loss_at(name, i, 1e-6) - loss_at(name, i, -1e-6)) / 2e-6, 1e-6)
            << expression;
    }
  }
}

TEST(FormulaValues, AreThoseOfTheExactReference) {
  std::mt19937 random(1);
  for (const std::string& expression : smooth_expressions()) {
    const Problem problem(*backward_pass(formula_of("y = " + expression, "x = 'rows cols'\nw = 'cols'")), "f32", {3, 4},
                          {});
    const Numbers given = random_inputs(problem, random);
    EXPECT_THAT(evaluate(problem, given).values.at("dx"),
                Pointwise(DoubleNear(1e-12), evaluate(problem, given, "", true).values.at("dx")));
  }
}

// Large problems are taken a few rows at a time, and a row alone is not.
TEST(FormulaValues, DoNotDependOnHowRowsAreTaken) {
  const Operator& op = formula_of("y = softmax(x * w) @ transpose(broadcast(w, [5, cols])) + max(flip(x))",
                                  "x = 'rows cols'\nw = 'cols'");
  std::mt19937 random(1);
  Numbers given = random_inputs({op, "f32", {700, 300}, {}}, random);
  const std::vector<double> all = evaluate({op, "f32", {700, 300}, {}}, given).values.at("y");
  given["x"].erase(given["x"].begin(), given["x"].end() - 300);
  EXPECT_THAT(evaluate({op, "f32", {1, 300}, {}}, given).values.at("y"),
              Pointwise(DoubleNear(1e-12), std::vector(all.end() - 5, all.end())));
}

std::string error_of(const std::string& lines) {
  try {
    return formula_of(lines, "x = 'rows cols'").name;
  } catch (const InputError& error) {
    return error.what();
  }
}

TEST(FormulaReader, NamesTheLineAndTheColumn) {
  EXPECT_THAT(error_of("h = x\ny = h * (x + )"), HasSubstr("test.toml:3:14: a value is due here"));
  EXPECT_THAT(error_of("y = rsqtr(x)"), HasSubstr("test.toml:2:5: unknown function 'rsqtr'"));
  EXPECT_THAT(error_of("y = x + z"), HasSubstr("test.toml:2:9: unknown name 'z'"));
  EXPECT_THAT(error_of("y = x + transpose(x)"), HasSubstr("test.toml:2:7: the shapes"));
  EXPECT_THAT(error_of("y = " + std::string(100'000, '(') + "x"), HasSubstr("nests more than 64 deep"));
  EXPECT_THAT(error_of("y = " + std::string(100'000, '-') + "x"), HasSubstr("nests more than 64 deep"));
}

TEST(FormulaReader, TakesOrRefusesAnyText) {
  const std::vector<std::string> pieces =
      split("x w 0 -1 2 1e308 99999999999 inf ( ) [ ] , = ** // % @ rows cols ' \" \n : sum( slice( axis=", ' ');
  int taken = 0;
  EXPECT_TRUE(rc::check([&] {
    std::string text = "where = 'cols>=2'\nformula = '''y = " + *rc::gen::elementOf(smooth_expressions()) +
                       "'''\n[inputs]\nx = 'rows cols'\nw = 'cols: f32'";
    for (int changes = *rc::gen::inRange(1, 3); changes > 0; --changes) {
      const size_t place = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, text.size()));
      text.replace(place, *rc::gen::inRange<size_t>(0, 3), *rc::gen::elementOf(pieces));
    }
    try {
      taken += add_formula(text, "test.toml").formula.empty() ? 0 : 1;
    } catch (const InputError& error) {
      RC_ASSERT(std::string(error.what()).starts_with("test.toml:"));
    }
  }));
  EXPECT_GT(taken, 0);
}

}  // namespace
}  // namespace normcheck::formula::testing
