// layer_norm, rms_norm and quantized_layer_norm.
#include "reference/operators/norm/operators.h"
#include "reference/operators/norm/steps.h"
#include "reference/operators/quantize/quantizer.h"
#include "reference/operators/quantize/scaling.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

template <class S>
class Forward : public Reference {
 public:
  Forward(const Problem& problem, const Contract& contract, Inputs& inputs)
      : operands_(problem, contract, inputs), residual_(problem.flag("residual")), stats_(problem.flag("stats")) {
    if (has_scaled_output(problem)) quantizer_.emplace(problem, inputs);
  }

  void row(int64_t index, const Sink& sink) override {
    if (passes_sieve(index, sink)) return;
    const NormRow<S> row(operands_, index);
    give_all_but_y(row.bound(), index, sink);

    Bounded y = row.y();
    if (quantizer_) {
      const Format& dtype = operands_.problem.dtype();
      if (dtype.bytes == 2 && operands_.contract.y_rounded.value_or(false)) y.must_round(dtype.grid());
      quantizer_->add(y, index, sink);
    }
    sink("y", y.expected());
  }

  void finish(const Sink& sink) override {
    if (quantizer_) quantizer_->finish(sink);
  }

 private:
  void give_all_but_y(const NormBound& bound, int64_t index, const Sink& sink) const {
    if (stats_ && operands_.centred) sink("mean", bound.mean().expected());
    if (stats_) sink("rstd", bound.rstd().expected());
    if (residual_) sink("residual_out", Bounded::exactly(operands_.sum(index)).expected());
  }

  // The first rows tend to set records, and a kernel that uses its allowances seldom passes.
  bool passes_sieve(int64_t index, const Sink& sink) {
    constexpr int64_t kFirstRows = 4;
    if (!sieve || quantizer_ || index < kFirstRows || patience_ == 0) return false;
    // The statistics need their bound in full. Only an output that nobody judges passes with no outline.
    const bool is_sharp = index * operands_.problem.cols() < RowSums::kSharpElements;
    if (is_sharp && !(sieve("mean", {}) && sieve("rstd", {}))) return false;
    const Array x = operands_.x(index);
    const Normalized<double> statistics = statistics_of(x, operands_.eps, operands_.centred);
    const NormBound bound(operands_, index, x, statistics, {}, is_sharp);
    const bool passes = bound.is_far_from_too_wide() && sieve("y", bound.outline());
    patience_ += passes ? 1 : -1;
    if (passes) give_all_but_y(bound, index, sink);
    return passes;
  }

  int64_t patience_ = 32;  // by how many the rows that fail the sieve may outnumber the others
  NormOperands operands_;
  bool residual_;
  bool stats_;
  std::optional<Quantizer> quantizer_;
};

Tensors forward_tensors(const Problem& problem) {
  const Format& dtype = problem.dtype();
  Tensors tensors = Tensors{Tensor::matrix("x", dtype, problem).input().main()} +
                    weight_tensors(problem, problem.type("weight_type"), has_beta(problem));
  if (problem.flag("residual")) {
    tensors.push_back(Tensor::matrix("residual", problem.type("residual_type"), problem).input());
    tensors.push_back(Tensor::matrix("residual_out", problem.type("residual_type"), problem).output());
  }
  if (problem.flag("stats")) {
    if (is_centred(problem))
      tensors.push_back(Tensor::per_row("mean", format("f32"), problem).optional_output("stats"));
    tensors.push_back(Tensor::per_row("rstd", format("f32"), problem).optional_output("stats"));
  }
  if (has_scaled_output(problem)) return tensors + scaled_output_tensors(problem);
  return tensors + Tensors{Tensor::matrix("y", result_type(problem), problem).output().main().in_place_of("x")};
}

Tensors quantized_tensors(const Problem& problem) {
  const Format& f32 = format("f32");
  const Coding coding{.scale = "y_scale", .zero = problem.number("y_zero")};
  return weight_tensors(problem, f32, has_beta(problem)) +
         Tensors{Tensor::matrix("x", problem.dtype(), problem).input().main(),
                 Tensor::shared("x_scale", f32).input(fill_constant(problem.number("x_scale"))),
                 Tensor::shared("y_scale", f32).input(fill_constant(problem.number("y_scale"))),
                 Tensor::matrix("y", problem.dtype(), problem).output(coding).main()};
}

void check_zero_points(const Problem& problem) {
  const Format& dtype = problem.dtype();
  for (const char* option : {"x_zero", "y_zero"}) {
    const double zero = problem.number(option);
    if (zero < dtype.lowest || zero > dtype.highest) reject("{}={} is no code of {}", option, zero, dtype.name);
  }
}

}  // namespace

Operator norm_operator(Norm norm) {
  const Options own = {Option::flag("stats", true).for_tensors(), y_type_option(kSameOrFloatTypes)};
  return {.name = name_of(norm),
          .dtypes = kFloatTypes,
          .options = norm_options(norm) + own + scaling_options(),
          .tensors = forward_tensors,
          .reference = References::of<Forward>(),
          .forks = norm_forks,
          .check = check_norm_options,
          .couples_rows = scales_by_all_rows,
          .tightenings = norm_tightenings,
          .by_position = split(norm == Norm::layer ? "x,gamma,beta,eps" : "x,gamma,eps", ','),
          .is_layer = true,
          .is_centred = norm == Norm::layer};
}

Operator quantized_layer_norm_operator() {
  const Options own = {Option::integer("dims", 1, 1, 8), Option::number("x_scale", 0x1p-5, 1e-12, 1e12).for_tensors(),
                       Option::number("y_scale", 0x1p-5, 1e-12, 1e12).for_tensors(),
                       Option::integer("x_zero", 0, -128, 255), Option::integer("y_zero", 0, -128, 255)};
  return {.name = "quantized_layer_norm",
          .dtypes = {"u8", "i8"},
          .options = affine_options(true) + own,
          .tensors = quantized_tensors,
          .reference = References::of<Forward>(),
          .check = check_zero_points,
          .tightenings = norm_tightenings,
          .is_centred = true};
}

}  // namespace normcheck
