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
      : smoothing(problem.number("label_smoothing")),
        z_loss(problem.number("z_loss")),
        inputs_(inputs),
        classes_(problem.cols()),
        ignore_index_(problem.integer("ignore_index")) {
    if (problem.flag("weight")) weights_ = view(inputs.read("weight", 0));
    if (smoothing != 0) spread = share() * (problem.flag("weight") ? weights_ : Array::Ones(classes_));
    if (problem.text("reduction") != "mean") return;
    divisor = 0;
    double count = 0;
    for (int64_t row = 0; row < problem.rows(); ++row) {
      const auto target = of(row);
      divisor += target ? weight(*target) : 0;
      count += target ? 1 : 0;
    }
    if (count > 0) z_loss *= divisor / count;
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
  [[nodiscard]] double share() const { return smoothing / static_cast<double>(classes_); }

  double smoothing;
  Array spread;              // the weight that smoothing gives to each class
  double z_loss;             // in a mean, scaled so that the divisor leaves it divided by the number of rows that count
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

// One row of logits, capped, and its log-softmax.
template <class S>
struct SoftmaxRow {
  SoftmaxRow(Inputs& inputs, int64_t index, double cap, const Contract& contract, bool takes_limit)
      : z{view(inputs.read("logits", index))} {
    if (cap == 0) {
      exact = takes_limit ? log_softmax_limit<S>(z.value) : log_softmax<S>(as<S>(z.value));
    } else {
      const Row<S> capped = softcapped<S>(z.value, cap);
      exact = log_softmax<S>(capped);
      z = bound_softcap(as<double>(capped), cap, contract);
    }
    exact = tapped<S>(inputs, Step::logp, index, std::move(exact), z.value);
    logp = bound_log_softmax(as<double>(exact), z.value, contract, index);
    if (cap != 0) add_errors_of_logits(logp, z.error);
  }

  // z, with all that a kernel may take for its maximum made equal to that.
  [[nodiscard]] Array peaks() const {
    return z.error.size() == 0 ? z.value : z.value.min(z.value.maxCoeff() - 2 * z.error.maxCoeff());
  }

  Bounded z;  // its error is empty without a cap
  Row<S> exact;
  Bounded logp;
};

// Of two parts that are not negative.
void add_to_loss(Bounded& loss, const BoundedScalar& part) {
  loss.value += part.value;
  loss.error += part.error + u * loss.value;
  loss.allowance += part.allowance;
  loss.status = joint(loss.status, part.status);
}

template <class S>
class CrossEntropy : public Reference {
 public:
  CrossEntropy(const Problem& problem, const Contract& contract, Inputs& inputs)
      : contract_(contract),
        inputs_(inputs),
        targets_(problem, contract, inputs),
        grids_(stored_grids(problem, contract.logp_rounded.value_or(true))),
        cap_(problem.number("softcap")),
        per_row_(is_per_row(problem)),
        sum_(1, contract, problem.rows()) {}

  void row(int64_t index, const Sink& sink) override {
    const auto target = targets_.of(index);
    const Bounded loss = target ? loss_of(index, *target) : Bounded::exactly(Array::Zero(1));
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
  Bounded loss_of(int64_t index, int64_t target) {
    SoftmaxRow<S> row(inputs_, index, cap_, contract_, false);
    Bounded& logp = row.logp;
    Bounded loss{-logp.value.segment(target, 1), logp.error.segment(target, 1), Array::Zero(1), logp.status};
    for (const Grid& grid : grids_) loss.may_pass_through(grid);
    const double weight = targets_.weight(target);
    const double kept = weight * (1 - targets_.smoothing);
    // The product with the weight; the smoothing as an f32, what it leaves of 1, and the product with that.
    loss.error = kept * loss.error + ((weight == 1 ? 0 : u) + (kept == weight ? 0 : 2 * u)) * weight * loss.value;
    loss.value *= kept;
    loss.allowance *= kept;
    if (targets_.smoothing != 0) {
      for (const Grid& grid : grids_) logp.may_pass_through(grid);
      add_to_loss(loss, smoothing_loss(targets_.spread, targets_.share(), row.z.value, logp, contract_, index));
    }
    if (const double z = targets_.z_loss; z != 0) {
      const BoundedScalar lse = log_sum_exp(row.z.value, logp);
      const double term = z * lse.value * lse.value;
      // lse; z as an f32, and two products.
      add_to_loss(loss, {term, z * (2 * std::abs(lse.value) + lse.error) * lse.error + 3 * u * term, 0, lse.status});
    }
    if (std::isfinite(loss.value[0]) && std::isinf(loss.allowance[0])) loss.status = BoundStatus::overflows;
    return loss;
  }

  Contract contract_;
  Inputs& inputs_;
  Targets targets_;
  std::vector<Grid> grids_;
  double cap_;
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
        cap_(problem.number("softcap")),
        per_row_(is_per_row(problem)) {}

  void row(int64_t index, const Sink& sink) override {
    SoftmaxRow<S> row(inputs_, index, cap_, contract_, true);
    for (const Grid& grid : grids_) row.logp.may_round(grid);

    const double dloss = inputs_.read("dloss", per_row_ ? index : 0)[0];
    const auto target = targets_.of(index);
    if (!target) {
      Bounded zero = Bounded::exactly(Array::Zero(row.exact.size()));
      if (row.logp.status == BoundStatus::tainted || !std::isfinite(dloss))
        zero.status = BoundStatus::tainted;  // 0 x NaN
      sink("dlogits", zero.expected());
      return;
    }
    const Bounded dlogp = gradient_of_logp(dloss, *target, row.exact.size());
    const BoundedScalar dlse = gradient_of_lse(dloss, row);
    Bounded dlogits =
        bound_log_softmax_gradient(to_double(log_softmax_gradient<S>(row.exact, as<S>(dlogp.value), dlse.value)),
                                   row.logp, dlogp, contract_, index, dlse);
    add_gradient_of_maximum(dlogits, row.peaks(), contract_, index);
    if (cap_ != 0) pass_through_softcap(dlogits, row.z, cap_);
    sink("dlogits", dlogits.expected());
  }

 private:
  [[nodiscard]] Bounded gradient_of_logp(double dloss, int64_t target, int64_t classes) const {
    const double factor = dloss * targets_.weight(target) / targets_.divisor;
    double relative = targets_.divisor_error + u;  // the product of dloss and the weight
    Bounded dlogp = Bounded::exactly(Array::Zero(classes));
    if (targets_.smoothing != 0) {
      relative += 4 * u;  // the smoothing as an f32; 1/n, or what it leaves of 1; their product; joining the two parts
      dlogp.value = -dloss / targets_.divisor * targets_.spread;
      dlogp.error = relative * dlogp.value.abs();
    }
    dlogp.value[target] -= factor * (1 - targets_.smoothing);
    dlogp.error[target] += relative * std::abs(factor);
    for (const Grid& grid : grids_) dlogp.may_round(grid);
    // As when a loss scale overflows. Then (p - 1) dloss is infinite, and p dloss - dloss is NaN.
    if (!std::isfinite(dloss)) dlogp.status = BoundStatus::tainted;
    return dlogp;
  }

  [[nodiscard]] BoundedScalar gradient_of_lse(double dloss, const SoftmaxRow<S>& row) const {
    if (targets_.z_loss == 0) return {};
    const BoundedScalar lse = log_sum_exp(row.z.value, row.logp);
    const double factor = 2 * targets_.z_loss * dloss / targets_.divisor;
    const double relative = targets_.divisor_error + 3 * u;  // z as an f32, and two products
    return {factor * lse.value, std::abs(factor) * (lse.error + relative * std::abs(lse.value)), 0, lse.status};
  }

  Contract contract_;
  Inputs& inputs_;
  Targets targets_;
  std::vector<Grid> grids_;
  double cap_;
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

Tensors loss_inputs(const Problem& problem) {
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

Tensors cross_entropy_tensors(const Problem& problem) {
  return loss_inputs(problem) + Tensors{loss_tensor("loss", problem).output().main()};
}

Tensors cross_entropy_backward_tensors(const Problem& problem) {
  const double dloss = problem.number("dloss");
  const Fill fill = is_per_row(problem) ? fill_normal(dloss, dloss / 2) : fill_constant(dloss);
  return loss_inputs(problem) + Tensors{loss_tensor("dloss", problem).input(fill).gradient("loss"),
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
          Option::type("cast", kSameOrFloatTypes).of({"loss", "dloss", "weight"}).needs("cast"),
          Option::number("label_smoothing", 0, 0, 1).needs("label_smoothing").also_called({"smoothing"}),
          Option::number("softcap", 0, 0, 1e4).needs("softcap").also_called({"logit_softcapping"}),
          Option::number("z_loss", 0, 0, 1).needs("z_loss").also_called({"lse_square_scale"})};
}

}  // namespace

Operator cross_entropy_operator() {
  return {.name = "cross_entropy",
          .dtypes = kFloatTypes,
          .options = loss_options(),
          .tensors = cross_entropy_tensors,
          .reference = References::of<CrossEntropy>(),
          .check = check_label,
          .tightenings = loss_tightenings,
          .by_position = {"logits", "target"},
          .takes_masks = true,
          .usual_sizes = kUsualLogits};
}

Operator cross_entropy_backward_operator() {
  return {.name = "cross_entropy_backward",
          .forward = "cross_entropy",
          .dtypes = kFloatTypes,
          .options = loss_options() + Options{Option::number("dloss", 1, -32768, 32768).for_tensors()},
          .tensors = cross_entropy_backward_tensors,
          .reference = References::of<CrossEntropyBackward>(),
          .check = check_label,
          .couples_rows = [](const Problem& problem) { return problem.text("reduction") == "mean"; },
          .tightenings = softmax_tightenings,
          .autograd_contract = "logp_rounded=true",
          .unreduced = "reduction=none",
          .takes_masks = true,
          .usual_sizes = kUsualLogits};
}

}  // namespace normcheck
