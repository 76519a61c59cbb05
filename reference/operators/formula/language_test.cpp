#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <numeric>

#include "reference/operators/formula/testing.h"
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
      {"sort(x) + argsort(x, descending=true)", {0, 1, 4, -6, 1.5, 6}},
      {"topk(x, 2, largest=false) + argtopk(x, 1)", {0, 3, -6, 0.5}},
      {"scatter(x, argmin(x), -max(x))", {1, -3, 3, 4, 0.5, -4}},
      {"scatter_add(x, broadcast(integers([2]), [rows, cols]), x)", {1, -2, 5, 4, 0.5, -7.5}},
      {"index_put(x, integers([2, 0]), slice(x, 1, 0, 2), 1)", {-2, -2, 1, 0.5, 0.5, 4}},
      {"index_add(x, integers([0, 0]), slice(x, 1, 1, 3), 1)", {2, -2, 3, -1.5, 0.5, -6}},
      {"shift_right(bitcast(f32(x), i32), 23)", {127, -128, 128, 129, 126, -127}},
      {"bit_xor(bit_and(i8(x), 7), shift_left(bit_not(i8(x)), 3))", {-15, 14, -29, -36, -8, 42}},
      {"f32(bitcast(u8(slice(abs(x), 1, 2) * 31), e2m1))", {-3, 3, -1, -1.5}},
      {"solve_triangular(reshape(tensor([2, 9, 1, 4]), [2, 2]), reshape(slice(x, 1, 0, 2), [rows, 2, 1]))",
       {0.5, -0.625, 2, -0.375}},
      {"argmax_pool(x, [2], 1)", {0, 2, 0, 1}},
      {"concat([slice(x, 1, cols), x + sum(slice(x, 1, cols))])", {1, -2, 3, 4, 0.5, -6}},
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
      "sort(x * w) * atan(w) + scatter(x, argtopk(x, 2), topk(x * w, 2)) * x",
      "index_add(x, arange(cols) // 2, x * w, 1) * index_put(x, integers([2]), max(x * w), 1)",
      "solve_triangular(reshape(w, [cols, 1]) * w, reshape(x, [rows, cols, 1]), upper=true, unit=true)",
      "overwrite(x, [strided(x * w, [rows, 2], [cols, 2], 1)], [cols, 1], [0]) * x",
  };
  return all;
}

// Files that were written before a function or a type came may use its name.
TEST(FormulaLanguage, LeavesTheNamesOfFunctionsAndTypesFree) {
  EXPECT_THAT(values_of("x\ni16 = 2\nsort = x * i16\ny = sort(sort)"), Pointwise(DoubleNear(0), {-4, 2, 6, -12, 1, 8}));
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

const char* const kBranching = R"(
outputs = "y, twice"
saved = "top"
where = "cols % parts == 0"
formula = '''
h = x
h = h + bias  if bias
top = max(reshape(h, [rows, parts, -1]))
y = -h        if negate & parts < 2
y = h * h     if square | parts >= 2
twice = 2 * h if square
'''
[inputs]
x = "rows cols"
bias = "cols: bias_type, if bias"
[options]
bias = false
how = ["negate", "square"]
parts = { default = 1, kind = "whole", least = 1 }
bias_type = { kind = "type", if = "bias" }
)";

TEST(FormulaOptions, ChooseLinesInputsAndOutputs) {
  const Operator& op = add_formula(kBranching, "test.toml");
  const Numbers given = {{"x", {1, -2, 3, 4}}, {"bias", {1, 1, 1, 1}}};
  const auto results = [&](const Settings& settings) { return evaluate({op, "f32", {1, 4}, settings}, given).values; };
  EXPECT_EQ(results({}), (Numbers{{"y", {-1, 2, -3, -4}}, {"top", {4}}}));
  EXPECT_EQ(results({{"parts", "2"}}), (Numbers{{"y", {1, 4, 9, 16}}, {"top", {1, 4}}}));
  EXPECT_EQ(results({{"how", "square"}, {"bias", "true"}}),
            (Numbers{{"y", {4, 1, 16, 25}}, {"twice", {4, -2, 8, 10}}, {"top", {5}}}));
}

TEST(FormulaOptions, SetSizesAndTypes) {
  const Operator& op = add_formula(kBranching, "test.toml");
  EXPECT_THROW(Problem(op, "f32", {1, 4}, {{"parts", "3"}}), InputError);
  EXPECT_EQ(Problem::example(op, "f32").resized({2, 4}, {{"parts", "3"}}).shape(), (Shape{2, 6}));
  EXPECT_TRUE(Problem::example(op, "f16", {{"bias_type", "f32"}}).settings().empty());
  const Tensors tensors = op.tensors(Problem::example(op, "f16", {{"bias", "true"}, {"bias_type", "f32"}}));
  EXPECT_EQ(find_named(tensors, "bias")->format->name, "f32");
  EXPECT_EQ(find_named(tensors, "top")->feature, "stats");
}

TEST(FormulaRows, AreNotTakenFromASizeThatIsEqualByChance) {
  const Problem problem(formula_of("y = transpose(x)", "x = 'n 7'"), "f32", {2, 7}, {});
  EXPECT_EQ(problem.op().tensors(problem).back().extent, Tensor::Extent::shared);
}

TEST(FormulaGradients, MayTakeEitherSideAtANaN) {
  const Problem problem(*backward_pass(formula_of("y = abs(x)", "x = 'rows cols'")), "f32", {1, 1}, {});
  EXPECT_GE(std::abs(evaluate(problem, {{"x", {kNaN}}, {"dy", {1}}}).errors.at("dx")[0]), 1);
}

// Each of the thousand factors is stored as 0 in f16.
TEST(FormulaBounds, AdmitASumOfTermsThatAllUnderflow) {
  const Problem problem(formula_of("y = f32(dtype(f32(x) * 1e-8)) @ f32(w)", "x = 'rows cols'\nw = 'cols'"), "f16",
                        {1, 1000}, {});
  std::vector<double> x(1000);
  for (size_t i = 0; i < x.size(); ++i) x[i] = 1 + static_cast<double>(i) / 1024;
  const Evaluated y = evaluate(problem, {{"x", x}, {"w", std::vector<double>(1000, 1)}});
  EXPECT_GE(y.errors.at("y")[0], y.values.at("y")[0]);
}

TEST(FormulaContracts, AddTheUlpsOfAFunctionAndDropTheRoundingsOfSteps) {
  const auto error = [](const char* lines, const char* dtype, const char* contract) {
    return evaluate({formula_of(lines, "x = 'rows cols'"), dtype, {1, 1}, {}}, {{"x", {4}}}, contract)
        .errors.at("y")[0];
  };
  EXPECT_NEAR(error("y = rsqrt(x)", "f32", "rsqrt_ulps=10") - error("y = rsqrt(x)", "f32", ""), 8 * 0x1p-24, 1e-8);
  EXPECT_GT(error("y = x * x * x", "bf16", ""), 64 * 0x1p-8);
  EXPECT_LT(error("y = x * x * x", "bf16", "steps_rounded=false"), 64 * 0x1p-21);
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
  EXPECT_THAT(error_of("y = x if fast"), HasSubstr("test.toml:2:10: its condition: unknown name 'fast'"));
  EXPECT_THAT(error_of("y = x if"), HasSubstr("test.toml:2:9: a value is due here"));
  EXPECT_THAT(error_of("y = x + z"), HasSubstr("test.toml:2:9: unknown name 'z'"));
  EXPECT_THAT(error_of("y = x + transpose(x)"), HasSubstr("test.toml:2:7: the shapes"));
  EXPECT_THAT(error_of("y = " + std::string(100'000, '(') + "x"), HasSubstr("nests more than 64 deep"));
  EXPECT_THAT(error_of("y = " + std::string(100'000, '-') + "x"), HasSubstr("nests more than 64 deep"));
}

TEST(FormulaReader, TakesOrRefusesAnyText) {
  const std::vector<std::string> pieces = split(
      "x w 0 -1 2 1e308 99999999999 inf ( ) [ ] , = ** // % @ rows cols ' \" \n : sum( slice( axis= if ~ parts", ' ');
  int taken = 0;
  EXPECT_TRUE(rc::check([&] {
    std::string text = "where = 'cols>=2'\nformula = '''y = " + *rc::gen::elementOf(smooth_expressions()) +
                       "'''\n[inputs]\nx = 'rows cols'\nw = 'cols: f32'";
    if (*rc::gen::arbitrary<bool>()) text = kBranching;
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
