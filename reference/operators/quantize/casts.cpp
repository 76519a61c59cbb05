// quantize and dequantize.
#include "reference/operators/quantize/operators.h"
#include "reference/operators/quantize/quantizer.h"

namespace normcheck {
namespace {

// y stands for the values of x; its Coding takes them to codes. Nothing is computed, so S has no part.
template <class S>
class Quantize : public Reference {
 public:
  Quantize(const Problem& problem, const Contract& /*contract*/, Inputs& inputs)
      : inputs_(inputs),
        quantizer_(problem, inputs),
        narrows_(problem.dtype().name == "f64"),
        scale_from_amax_(scaling_of(problem) >= Scaling::current) {}

  void row(int64_t index, const Sink& sink) override {
    Bounded y = Bounded::exactly(view(inputs_.read("x", index)));
    // amax is taken in f32, which an f64 may not fit. Nor do the codes make sense then, if their scale comes from it.
    const bool overflows = narrows_ && (y.value.isFinite() && y.value.abs() >= kNearOverflow).any();
    if (overflows && scale_from_amax_) y.status = BoundStatus::overflows;
    sink("y", y.expected());
    if (overflows) y.status = BoundStatus::overflows;
    if (narrows_) y.error = y.value.isFinite().select(u * y.value.abs(), 0);
    quantizer_.add(y, index, sink);
  }

  void finish(const Sink& sink) override { quantizer_.finish(sink); }

 private:
  Inputs& inputs_;
  Quantizer quantizer_;
  bool narrows_;
  bool scale_from_amax_;
};

template <class S>
class Dequantize : public Reference {
 public:
  Dequantize(const Problem& problem, const Contract& /*contract*/, Inputs& inputs)
      : inputs_(inputs),
        shared_(scaling_of(problem) == Scaling::given),
        block_(scaling_of(problem) == Scaling::mx ? kMxBlock : problem.cols()) {}

  void row(int64_t index, const Sink& sink) override {
    Bounded y = Bounded::exactly(view(inputs_.read("x", index)));
    const std::span<const double> scales = inputs_.read("scale", shared_ ? 0 : index);
    for (Eigen::Index i = 0; i < y.value.size(); ++i) {
      const double scale = scales[i / block_];
      y.value[i] = static_cast<double>(S(y.value[i]) * S(scale));
      y.error[i] = scaling_error(scale) * std::abs(y.value[i]);
    }
    sink("y", y.expected());
  }

 private:
  Inputs& inputs_;
  bool shared_;
  int64_t block_;
};

Tensors quantize_tensors(const Problem& problem) {
  return Tensors{Tensor::matrix("x", problem.dtype(), problem).input().main()} + scaled_output_tensors(problem);
}

Tensors dequantize_tensors(const Problem& problem) {
  const Fill powers_of_two = [](Draw& draw, std::span<double> scales) {
    fill_uniform(-20, 5)(draw, scales);
    for (double& scale : scales) scale = std::ldexp(1, static_cast<int>(scale));
  };
  const Scaling kind = scaling_of(problem);
  const Fill varying = kind == Scaling::mx ? powers_of_two : fill_uniform(0x1p-10, 1);
  return {Tensor::matrix("x", problem.dtype(), problem).input().main(),
          scale_tensor(problem).input(kind == Scaling::given ? fill_constant(problem.number("scale")) : varying),
          Tensor::matrix("y", problem.type("y_type"), problem).output().main()};
}

std::vector<std::string> all_code_types() { return {"e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "i8"}; }

}  // namespace

Operator quantize_operator() {
  const auto can_overflow = [](const Problem& problem) { return problem.type("y_type").has_nan(); };
  const Options own = {Option::type("y_type", all_code_types()).of({"y"}),
                       Option::flag("saturate", true).needs("no_saturate").only_if(can_overflow)};
  return {.name = "quantize",
          .dtypes = {"f32", "bf16", "f16", "f64"},
          .options = own + scaling_options(),
          .tensors = quantize_tensors,
          .reference = References::of<Quantize>(),
          .couples_rows = scales_by_all_rows};
}

Operator dequantize_operator() {
  const auto is_given = [](const Problem& problem) { return scaling_of(problem) == Scaling::given; };
  return {.name = "dequantize",
          .dtypes = all_code_types(),
          .options = {Option::type("y_type", kFloatTypes).of({"y"}),
                      Option::choice("scaling", {"given", "per_row", "mx"}).needs("scaling"),
                      Option::number("scale", 1, 1e-30, 1e30).for_tensors().only_if(is_given)},
          .tensors = dequantize_tensors,
          .reference = References::of<Dequantize>()};
}

}  // namespace normcheck
