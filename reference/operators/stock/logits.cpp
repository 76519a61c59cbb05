// The operators that take logits.
#include <numbers>

#include "reference/exact/exponential.h"
#include "reference/exact/loops.h"
#include "reference/operators/stock/stock.h"

namespace normcheck {
namespace {

// For x >= 1: log m = 2 atanh((m - 1) / (m + 1)) of the significand m. Inputs are made with it, and libm does not
// promise the same bits on every machine.
double logarithm(double x) {
  if (!std::isfinite(x)) return x;
  const double significand = x / binade(x);
  const double s = (significand - 1) / (significand + 1);
  double series = 0;
  for (int power = 35; power > 0; power -= 2) series = 1.0 / power + series * s * s;
  return std::ilogb(x) * std::numbers::ln2 + 2 * s * series;
}

void fill_log_probabilities(Draw& draw, std::span<double> y) {
  draw.family(y);
  const Array shifted = evaluated(view(y) - Array(view(y)).maxCoeff());
  const double log_sum = logarithm(sum_of(evaluated(shifted.unaryExpr([](double x) { return exponential(x); }))));
  evaluate_into(shifted - log_sum, y.data());
}

void describe_log_softmax(Tensors& tensors, const Problem& problem) {
  if (problem.op().forward.empty()) return set(tensors, "y", &Tensor::over, "x");
  if (!problem.flag("recompute")) {
    drop(tensors, "y");
    tensors.front() = Tensor::matrix("y", problem.dtype(), problem).main().saved().input(fill_log_probabilities);
  }
  set(tensors, "dy", &Tensor::fill, fill_dy(problem, problem.dtype(), tensors.front().name));
  set(tensors, "dx", &Tensor::over, "dy");
}

// A random class, but none that is masked, since one infinite loss would hide the rest of a sum.
Fill fill_target(const Problem& problem) {
  return [ignored = problem.number("ignored"), ignore_index = problem.number("ignore_index"),
          label = problem.number("label")](Draw& draw, std::span<double> row) {
    std::array<double, 2> chance{};
    draw.uniform(chance);
    const std::span<const double> logits = draw.input("logits");
    auto target = static_cast<size_t>(chance[1] * static_cast<double>(logits.size()));
    for (size_t tried = 0; tried < logits.size() && logits[target] == -kInfinity; ++tried)
      target = (target + 1) % logits.size();
    row[0] = label >= 0 ? label : static_cast<double>(target);
    if (chance[0] < ignored) row[0] = ignore_index;
  };
}

void describe_loss(Tensors& tensors, const Problem& problem) {
  set(tensors, "target", &Tensor::fill, fill_target(problem));
  if (problem.op().forward.empty()) return;
  const double dloss = problem.number("dloss");
  set(tensors, "dloss", &Tensor::fill,
      problem.text("reduction") == "none" ? fill_normal(dloss, dloss / 2) : fill_constant(dloss));
  set(tensors, "dlogits", &Tensor::over, "logits");
}

void check_label(const Problem& problem) {
  const int64_t label = problem.integer("label");
  if (label >= problem.cols() && label != problem.integer("ignore_index"))
    reject("label={} is out of range: the classes are 0 to {}", label, problem.cols() - 1);
}

void check_targets(const Problem& problem, Inputs& inputs) {
  const int64_t ignore_index = problem.integer("ignore_index");
  for (int64_t row = 0; row < problem.rows(); ++row) {
    const auto target = static_cast<int64_t>(inputs.read("target", row)[0]);
    if (target != ignore_index && (target < 0 || target >= problem.cols()))
      reject("target[{}] is {}, which is neither a class from 0 to {} nor ignore_index", row, target,
             problem.cols() - 1);
  }
}

std::vector<Tightening> softmax_tightenings(const Problem& problem) {
  std::vector<Tightening> fields = {depth_tightening(), {"online=false"}, {"lse_formed=false", "lse_formed=true"}};
  if (!problem.op().forward.empty()) fields.push_back({"max_differentiated=false"});
  if (problem.dtype().bytes == 2) fields.push_back({"logp_rounded=false"});
  if (problem.op().forward.empty() && problem.has("reduction")) fields.push_back(batch_depth_tightening());
  return fields;
}

std::vector<Operator> taking_logits(std::vector<Operator> passes, void (*describe)(Tensors&, const Problem&)) {
  for (Operator& op : passes = with_own_inputs(std::move(passes))) {
    op.tightenings = softmax_tightenings;
    change_tensors(op, describe);
  }
  return passes;
}

}  // namespace

std::vector<Operator> log_softmax_passes() {
  std::vector<Operator> passes = taking_logits(passes_of_file("log_softmax", {{"x", "y"}}), describe_log_softmax);
  passes[0].by_position = {"x"};
  return passes;
}

std::vector<Operator> cross_entropy_passes() {
  std::vector<Operator> passes = taking_logits(passes_of_file("cross_entropy"), describe_loss);
  for (Operator& op : passes) {
    op.options.push_back(Option::number("ignored", 0, 0, 1).needs("ignore_index").for_tensors());
    op.options.push_back(Option::integer("label", -1, -1, 0x1p44).for_tensors());
    find_named(op.options, "cast")->typed = {"loss", "dloss", "weight"};
    op.check = check_label;
    op.make_reference = [make = op.make_reference](const Problem& problem, const Contract& contract, Inputs& inputs,
                                                   const Evaluation& how) {
      check_targets(problem, inputs);
      return make(problem, contract, inputs, how);
    };
  }
  passes[0].by_position = {"logits", "target"};
  *find_named(passes[1].options, "dy") = Option::number("dloss", 1, -32768, 32768).for_tensors();
  return passes;
}

}  // namespace normcheck
