// cross_entropy and cross_entropy_backward.
#include "reference/description/tap.h"
#include "reference/operators/softmax/bound.h"
#include "reference/operators/softmax/formula.h"
#include "reference/operators/softmax/operators.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

bool is_per_row(const Problem& problem) { return problem.text("reduction") == "none"; }

// The class of each row, and how much it counts.
class Targets {
 public:
  Targets(const Problem& problem, const Contract& contract, Inputs& inputs)
      : inputs_(inputs), classes_(problem.cols()), ignore_index_(problem.integer("ignore_index")) {
    if (problem.flag("weight")) weights_ = view(inputs.read("weight", 0));
    if (problem.text("reduction") != "mean") return;
    divisor = 0;
    for (int64_t row = 0; row < problem.rows(); ++row) {
      if (const auto target = of(row)) divisor += weight(*target);
    }
    const bool counts_exactly = weights_.size() == 0 && divisor <= 0x1p24;
    divisor_error = 2 * u + (counts_exactly ? 0 : column_sum_error(contract, problem.rows()));
  }

  // None if the row is ignored.
  std::optional<int64_t> of(int64_t row) {
    const auto target = static_cast<int64_t>(inputs_.read("target", row)[0]);
    if (target == ignore_index_) return std::nullopt;
    if (target < 0 || target >= classes_) {
      reject("target[{}] is {}, which is neither a class from 0 to {} nor ignore_index", row, target, classes_ - 1);
    }
    return target;
  }

  [[nodiscard]] double weight(int64_t target) const { return weights_.size() == 0 ? 1 : weights_[target]; }

  double divisor = 1;        // of a mean: the summed weights of the rows that count
  double divisor_error = 0;  // relative: that sum, its reciprocal and the product

 private:
  Inputs& inputs_;
  int64_t classes_;
  int64_t ignore_index_;
  Array weights_;
};

// The 16-bit types in which logp, and its gradient, may pass between log_softmax and the loss.
std::vector<Grid> stored_grids(const Problem& problem, bool stored) {
  std::vector<Grid> grids;
  if (stored && problem.dtype().bytes == 2) grids.push_back(problem.dtype().grid());
  if (stored && problem.sets("cast") && problem.type("cast").bytes == 2) grids.push_back(problem.type("cast").grid());
  return grids;
}

template <class S>
class CrossEntropy : public Reference {
 public:
  CrossEntropy(const Problem& problem, const Contract& contract, Inputs& inputs)
      : contract_(contract),
        inputs_(inputs),
        targets_(problem, contract, inputs),
        grids_(stored_grids(problem, contract.logp_rounded.value_or(true))),
        per_row_(is_per_row(problem)),
        sum_(1, contract, problem.rows()) {}

  void row(int64_t index, const Sink& sink) override {
    Bounded loss = Bounded::exactly(Array::Zero(1));
    if (const auto target = targets_.of(index)) {
      const Array x = view(inputs_.read("logits", index));
      const Bounded logp = bound_log_softmax(
          to_double(tapped<S>(inputs_, Step::logp, index, log_softmax<S>(as<S>(x)), x)), x, contract_, index);
      loss = {-logp.value.segment(*target, 1), logp.error.segment(*target, 1), Array::Zero(1), logp.status};
      for (const Grid& grid : grids_) loss.may_round(grid);
      const double weight = targets_.weight(*target);
      loss.value *= weight;
      loss.allowance *= weight;
      loss.error = weight * loss.error + (weight == 1 ? 0 : u) * loss.value;  // the product
      if (std::isfinite(loss.value[0]) && std::isinf(loss.allowance[0])) loss.status = BoundStatus::overflows;
    }
    if (per_row_) sink("loss", loss.expected());
    sum_.add(as<S>(loss.value), loss.error, loss.allowance, loss.status);
  }

  void finish(const Sink& sink) override {
    if (per_row_) return;
    const Bounded sum = sum_.total();
    const double divisor = targets_.divisor;
    BoundedScalar loss{sum.value[0] / divisor, sum.error[0] / divisor, sum.allowance[0] / divisor, sum.status};
    loss.error += targets_.divisor_error * loss.value;
    if (std::isfinite(sum.value[0]) && sum.value[0] >= kNearOverflow) loss.status = BoundStatus::overflows;
    sink("loss", loss.expected());
  }

 private:
  Contract contract_;
  Inputs& inputs_;
  Targets targets_;
  std::vector<Grid> grids_;
  bool per_row_;
  ColumnSum<S> sum_;
};

template <class S>
class CrossEntropyBackward : public Reference {
 public:
  CrossEntropyBackward(const Problem& problem, const Contract& contract, Inputs& inputs)
      : contract_(contract),
        inputs_(inputs),
        targets_(problem, contract, inputs),
        grids_(stored_grids(problem, contract.logp_rounded.value_or(problem.sets("cast")))),
        per_row_(is_per_row(problem)) {}

  void row(int64_t index, const Sink& sink) override {
    const Array x = view(inputs_.read("logits", index));
    const Row<S> logp = tapped<S>(inputs_, Step::logp, index, log_softmax_limit<S>(x), x);
    Bounded bounded = bound_log_softmax(as<double>(logp), x, contract_, index);
    for (const Grid& grid : grids_) bounded.may_round(grid);

    const auto target = targets_.of(index);
    if (!target) {
      Bounded zero = Bounded::exactly(Array::Zero(x.size()));
      if (bounded.status == BoundStatus::tainted) zero.status = BoundStatus::tainted;  // 0 x NaN
      sink("dlogits", zero.expected());
      return;
    }
    const double factor = inputs_.read("dloss", per_row_ ? index : 0)[0] * targets_.weight(*target) / targets_.divisor;
    const double relative = targets_.divisor_error + u;  // the product of dloss and the weight
    Bounded dlogp = Bounded::exactly(Array::Zero(x.size()));
    dlogp.value[*target] = -factor;
    dlogp.error[*target] = relative * std::abs(factor);
    for (const Grid& grid : grids_) dlogp.may_round(grid);
    Bounded dlogits = bound_log_softmax_gradient(to_double(log_softmax_gradient<S>(logp, as<S>(dlogp.value))), bounded,
                                                 dlogp, contract_, index);
    add_gradient_of_maximum(dlogits, x, contract_, index);
    sink("dlogits", dlogits.expected());
  }

 private:
  Contract contract_;
  Inputs& inputs_;
  Targets targets_;
  std::vector<Grid> grids_;
  bool per_row_;
};

// A random class, but none that is masked, since one infinite loss would hide the rest of a sum.
Fill fill_target(const Problem& problem) {
  return [ignored = problem.number("ignored"), ignore_index = problem.number("ignore_index"),
          label = problem.number("label")](Draw& draw, std::span<double> row) {
    std::array<double, 2> chance{};
    draw.uniform(chance);
    const std::span<const double> logits = draw.input("logits");
    auto target = static_cast<size_t>(chance[1] * static_cast<double>(logits.size()));
    for (size_t tried = 0; tried < logits.size() && logits[target] == -kInfinity; ++tried) {
      target = (target + 1) % logits.size();
    }
    row[0] = label >= 0 ? label : static_cast<double>(target);
    if (chance[0] < ignored) row[0] = ignore_index;
  };
}

Tensors shared_tensors(const Problem& problem) {
  Tensors tensors = {Tensor::matrix("logits", problem.dtype(), problem).input().main(),
                     Tensor::per_row("target", format("i64"), problem).input(fill_target(problem))};
  if (problem.flag("weight")) {
    tensors.push_back(Tensor::per_column("weight", problem.type("cast"), problem).input(fill_uniform(0.125, 2)));
  }
  return tensors;
}

Tensor loss_tensor(std::string name, const Problem& problem) {
  const Format& type = problem.type("cast");
  return is_per_row(problem) ? Tensor::per_row(std::move(name), type, problem) : Tensor::shared(std::move(name), type);
}

Tensors forward_tensors(const Problem& problem) {
  return shared_tensors(problem) + Tensors{loss_tensor("loss", problem).output().main()};
}

Tensors backward_tensors(const Problem& problem) {
  const double dloss = problem.number("dloss");
  const Fill fill = is_per_row(problem) ? fill_normal(dloss, dloss / 2) : fill_constant(dloss);
  return shared_tensors(problem) + Tensors{loss_tensor("dloss", problem).input(fill).gradient("loss"),
                                           Tensor::matrix("dlogits", problem.dtype(), problem)
                                               .output()
                                               .main()
                                               .gradient("logits")
                                               .in_place_of("logits")};
}

void check_label(const Problem& problem) {
  const int64_t label = problem.integer("label");
  if (label >= problem.cols() && label != problem.integer("ignore_index")) {
    reject("label={} is out of range: the classes are 0 to {}", label, problem.cols() - 1);
  }
}

std::vector<Tightening> loss_tightenings(const Problem& problem) {
  return softmax_tightenings(problem) + std::vector<Tightening>{batch_depth_tightening()};
}

Options loss_options() {
  return {Option::choice("reduction", {"mean", "sum", "none"}).needs("reduction"),
          Option::flag("weight", false).needs("weight"),
          Option::integer("ignore_index", -100, -0x1p31, 0x1p31).needs("ignore_index"),
          Option::number("ignored", 0, 0, 1).needs("ignore_index").for_tensors(),
          Option::integer("label", -1, -1, 0x1p44).for_tensors(),
          Option::type("cast", kSameOrFloatTypes).of({"loss", "dloss", "weight"}).needs("cast")};
}

}  // namespace

Operator cross_entropy_operator() {
  return {.name = "cross_entropy",
          .dtypes = kFloatTypes,
          .options = loss_options(),
          .tensors = forward_tensors,
          .reference = References::of<CrossEntropy>(),
          .check = check_label,
          .tightenings = loss_tightenings,
          .by_position = {"logits", "target"}};
}

Operator cross_entropy_backward_operator() {
  return {.name = "cross_entropy_backward",
          .forward = "cross_entropy",
          .dtypes = kFloatTypes,
          .options = loss_options() + Options{Option::number("dloss", 1, -8192, 8192).for_tensors()},
          .tensors = backward_tensors,
          .reference = References::of<CrossEntropyBackward>(),
          .check = check_label,
          .couples_rows = [](const Problem& problem) { return problem.text("reduction") == "mean"; },
          .tightenings = softmax_tightenings,
          .autograd_contract = "logp_rounded=true"};
}

}  // namespace normcheck
