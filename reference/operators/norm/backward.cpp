// layer_norm_backward and rms_norm_backward.
#include "reference/operators/norm/operators.h"
#include "reference/operators/norm/steps.h"

namespace normcheck {
namespace {

template <class S>
class Backward : public Reference {
 public:
  Backward(const Problem& problem, const Contract& contract, Inputs& inputs)
      : operands_(problem, contract, inputs), weights_(operands_), residual_(problem.flag("residual")) {}

  void row(int64_t index, const Sink& sink) override {
    const Problem& problem = operands_.problem;
    const NormRow<S> row(operands_, index);
    const Bounded dy = Bounded::incoming(view(operands_.inputs.read("dy", index)));
    weights_.add(row, dy);

    Bounded dx = row.dx(dy);
    if (problem.sets("cast")) dx.may_pass_through(problem.type("cast").grid());  // before the cast is undone
    if (residual_) {
      // Where the add is a step of its own, the norm's gradient is stored before the other one joins it.
      const Format& sum_type = problem.type("residual_type");
      if (sum_type.bytes == 2 && operands_.contract.residual_rounded.value_or(false))
        dx.may_pass_through(sum_type.grid());
      dx.value += view(operands_.inputs.read("dresidual_out", index));
      dx.error += u * dx.value.abs();  // that addition
      sink("dresidual", dx.expected());
    }
    sink("dx", dx.expected());
  }

  void finish(const Sink& sink) override { weights_.finish(sink); }

 private:
  NormOperands operands_;
  WeightGradients<S> weights_;
  bool residual_;
};

Tensors backward_tensors(const Problem& problem) {
  const Format& dtype = problem.dtype();
  const Format& weight_type = problem.type("weight_type");
  const Format& sum_type = problem.type("residual_type");
  const std::string source(normalized_tensor(problem));
  Tensors tensors = {Tensor::matrix(source, source == "x" ? dtype : sum_type, problem).input().main(),
                     Tensor::matrix("dy", result_type(problem), problem).input(fill_dy(problem, source)).gradient("y"),
                     Tensor::matrix("dx", dtype, problem).output().main().gradient("x").in_place_of("dy")};
  if (problem.flag("residual")) {
    if (source == "x") tensors.push_back(Tensor::matrix("residual", sum_type, problem).input());
    tensors.push_back(
        Tensor::matrix("dresidual_out", sum_type, problem).input(fill_normal(0, 1)).gradient("residual_out"));
    tensors.push_back(Tensor::matrix("dresidual", sum_type, problem).output().gradient("residual"));
  }
  if (!problem.flag("recompute")) tensors = tensors + saved_statistics(problem, source);
  return tensors + weight_tensors(problem, weight_type, false) + weight_gradient_tensors(problem, weight_type);
}

}  // namespace

Operator norm_backward_operator(Norm norm) {
  const Options own = {Option::type("y_type", kSameOrFloatTypes).of({"y", "dy"}).needs("mixed_types"),
                       Option::flag("recompute", false).needs("recompute"), dy_option()};
  return {.name = name_of(norm) + "_backward",
          .forward = name_of(norm),
          .dtypes = kFloatTypes,
          .options = norm_options(norm) + own,
          .tensors = backward_tensors,
          .reference = References::of<Backward>(),
          .forks = norm_forks,
          .check = check_norm_options,
          .tightenings = norm_tightenings,
          .recomputing = "recompute=true",
          .is_centred = norm == Norm::layer};
}

}  // namespace normcheck
