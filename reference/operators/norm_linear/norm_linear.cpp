// norm_linear and norm_linear_backward: h = norm(x), perhaps cast to fp8, then y = h weight^T + bias.
#include "reference/operators/norm/steps.h"
#include "reference/operators/norm_linear/operators.h"

namespace normcheck {
namespace {

template <class S>
using Matrix = Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The steps that both passes take.
template <class S>
class Chain : public Reference {
 public:
  Chain(const Problem& problem, const Contract& contract, Inputs& inputs)
      : operands_(problem, contract, inputs), weight_(problem.integer("features"), problem.cols()) {
    for (Eigen::Index i = 0; i < weight_.rows(); ++i) {
      weight_.row(i) = view(inputs.read("weight", i)).matrix().transpose().template cast<S>();
    }
    magnitudes_ = weight_.template cast<double>().cwiseAbs();
    if (problem.sets("via")) scale_ = inputs.read("scale", 0)[0];
  }

 protected:
  // A sequence of kernels stores what passes between them, and a fused one need not.
  void hand_over(Bounded& row) const {
    const Format& dtype = operands_.problem.dtype();
    if (dtype.bytes == 2 && operands_.contract.y_rounded.value_or(false)) row.must_round(dtype.grid());
  }

  // The row that enters the product. Only elements near a tie of the cast stay uncertain.
  [[nodiscard]] Bounded operand(const NormRow<S>& row) const {
    Bounded h = row.y();
    hand_over(h);
    if (!operands_.problem.sets("via")) return h;
    h = {h.value / scale_, (h.slack() + scaling_error(scale_) * h.value.abs()) / scale_, {}, h.status};
    h.must_round(operands_.problem.type("via").grid().saturating());
    // The scale goes on each code, or on their sum.
    return {h.value * scale_, scaling_error(scale_) * (h.value.abs() + h.allowance) * scale_, h.allowance * scale_,
            h.status};
  }

  [[nodiscard]] double unit_error(int64_t terms) const {
    return matrix_unit_error(operands_.contract, terms,
                             operands_.problem.dtype().bytes == 4 && operands_.contract.tf32);
  }

  // A matrix times a bounded row. Every term is rounded once, and then summed.
  template <class Weight, class Magnitudes>
  [[nodiscard]] Bounded product(const Weight& weight, const Magnitudes& magnitudes, const Bounded& row) const {
    const auto spread = [&](const Array& values) -> Array { return magnitudes.lazyProduct(values.matrix()); };
    const double relative = row_sum_error(operands_.contract, row.value.size()) + u + unit_error(row.value.size());
    Bounded result{to_double(Row<S>(weight.lazyProduct(as<S>(row.value).matrix()))),
                   spread(row.error + relative * (row.value.abs() + row.slack()) + kFlush),
                   {},
                   row.status};
    result.error += kFlush * static_cast<double>(row.value.size());  // terms flushed to zero
    if (row.allowance.size() != 0) result.allowance = spread(row.allowance);
    return result;
  }

  NormOperands operands_;
  Matrix<S> weight_;
  Matrix<double> magnitudes_;
  double scale_ = 1;
};

template <class S>
class ChainForward : public Chain<S> {
 public:
  using Chain<S>::Chain;

  void row(int64_t index, const Sink& sink) override {
    const NormOperands& operands = this->operands_;
    Bounded y = this->product(this->weight_, this->magnitudes_, this->operand(NormRow<S>(operands, index)));
    if (operands.inputs.has("bias")) {
      const auto bias = view(operands.inputs.read("bias", 0));
      // The bias is one more term, and may be the first of the sum.
      y.error += u * y.value.abs() + (row_sum_error(operands.contract, operands.problem.cols()) + u) * bias.abs();
      y.value += bias;
    }
    sink("y", y.expected());
  }
};

// The cast passes the gradient straight through.
template <class S>
class ChainBackward : public Chain<S> {
 public:
  ChainBackward(const Problem& problem, const Contract& contract, Inputs& inputs)
      : Chain<S>(problem, contract, inputs),
        weights_(this->operands_),
        dweight_(problem.integer("features"), ColumnSum<S>(problem.cols(), contract, problem.rows())),
        dbias_(problem.integer("features"), contract, problem.rows()) {}

  void row(int64_t index, const Sink& sink) override {
    const NormRow<S> row(this->operands_, index);
    const Bounded dy = Bounded::incoming(view(this->operands_.inputs.read("dy", index)));
    Bounded dh = this->product(this->weight_.transpose(), this->magnitudes_.transpose(), dy);
    this->hand_over(dh);
    sink("dx", row.dx(dh).expected());
    weights_.add(row, dh);

    const Bounded h = this->operand(row);
    const double relative = u + this->unit_error(this->operands_.problem.rows());
    const Array e_term = h.error + relative * (h.value.abs() + h.slack()) + kFlush;  // h, and its product with dy
    for (Eigen::Index i = 0; i < dy.value.size(); ++i) {
      const double size = std::abs(dy.value[i]);
      dweight_[i].add(as<S>(h.value) * S(dy.value[i]), size * e_term + kFlush, h.allowance_times(size),
                      joint(h.status, dy.status));
    }
    dbias_.add(as<S>(dy.value), dy.error, {}, dy.status);
  }

  void finish(const Sink& sink) override {
    weights_.finish(sink);
    if (this->operands_.problem.flag("bias")) sink("dbias", dbias_.total().expected());
    const Eigen::Index cols = this->weight_.cols();
    const Eigen::Index size = this->weight_.size();
    Bounded dweight{Array(size), Array(size), Array(size)};
    for (Eigen::Index i = 0; i < this->weight_.rows(); ++i) {
      const Bounded sum = dweight_[i].total();
      dweight.value.segment(i * cols, cols) = sum.value;
      dweight.error.segment(i * cols, cols) = sum.error;
      dweight.allowance.segment(i * cols, cols) = sum.allowance;
      dweight.status = sum.status;
    }
    sink("dweight", dweight.expected());
  }

 private:
  WeightGradients<S> weights_;
  std::vector<ColumnSum<S>> dweight_;
  ColumnSum<S> dbias_;
};

Tensor features_matrix(std::string name, const Problem& problem) {
  return Tensor::matrix(std::move(name), problem.dtype(), problem, problem.integer("features"));
}

// Here weight, bias and scale are tensors of their own, and no other names for the norm's.
Tensors without_aliases(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor.aliases.clear();
  return tensors;
}

Tensors shared_tensors(const Problem& problem) {
  const Format& dtype = problem.dtype();
  const Fill weight = fill_normal(0, 1 / std::sqrt(static_cast<double>(problem.cols())));
  Tensors tensors = {Tensor::matrix("x", dtype, problem).input().main(),
                     Tensor::shared("weight", dtype, problem.cols(), problem.integer("features")).input(weight)};
  if (problem.sets("via")) {
    tensors.push_back(Tensor::shared("scale", format("f32")).input(fill_constant(problem.number("scale"))));
  }
  return tensors + without_aliases(weight_tensors(problem, dtype, has_beta(problem)));
}

Tensors chain_tensors(const Problem& problem) {
  Tensors tensors = shared_tensors(problem) + Tensors{features_matrix("y", problem).output().main()};
  const Tensor bias = Tensor::shared("bias", problem.dtype(), problem.integer("features"));
  if (problem.flag("bias")) tensors.push_back(bias.input(fill_normal(0, 0.25)));
  return tensors;
}

Tensors chain_backward_tensors(const Problem& problem) {
  const Format& dtype = problem.dtype();
  const int64_t features = problem.integer("features");
  Tensors tensors = {features_matrix("dy", problem).input(fill_dy(problem, "x")).gradient("y"),
                     Tensor::matrix("dx", dtype, problem).output().main().gradient("x"),
                     Tensor::shared("dweight", dtype, problem.cols(), features).output().gradient("weight")};
  if (problem.flag("bias")) tensors.push_back(Tensor::shared("dbias", dtype, features).output().gradient("bias"));
  return shared_tensors(problem) + tensors + without_aliases(weight_gradient_tensors(problem, dtype));
}

Options chain_options() {
  const auto casts = [](const Problem& problem) { return problem.sets("via"); };
  Options options = affine_options(true);
  for (Option& option : options) {
    if (option.name == "beta") option = option.only_if(is_centred);  // RMSNorm has none here
  }
  return options + Options{Option::choice("norm", {"layer_norm", "rms_norm"}).needs("rms_norm"),
                           Option::integer("features", 16, 1, 0x1p18).for_tensors(),
                           Option::flag("bias", true).needs("no_bias"),
                           Option::type("via", {std::string(kSameType), "e4m3", "e5m2"}).needs("via"),
                           Option::number("scale", 1, 1e-30, 1e30).for_tensors().only_if(casts)};
}

}  // namespace

Operator norm_linear_operator() {
  return {.name = "norm_linear",
          .dtypes = kFloatTypes,
          .options = chain_options(),
          .tensors = chain_tensors,
          .reference = References::of<ChainForward>(),
          .forks = norm_forks,
          .tightenings = norm_tightenings};
}

Operator norm_linear_backward_operator() {
  return {.name = "norm_linear_backward",
          .forward = "norm_linear",
          .dtypes = kFloatTypes,
          .options = chain_options() + Options{dy_option()},
          .tensors = chain_backward_tensors,
          .reference = References::of<ChainBackward>(),
          .forks = norm_forks,
          .tightenings = norm_tightenings};
}

}  // namespace normcheck
