// quantize and dequantize.
#include "reference/operators/quantize/operators.h"
#include "reference/operators/quantize/quantizer.h"
#include "support/input_error.h"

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
        groups_(problem),
        zero_(problem.number("x_zero")),
        is_reciprocal_(problem.flag("reciprocal")) {}

  void row(int64_t index, const Sink& sink) override {
    Bounded y = Bounded::exactly(view(inputs_.read("x", index)));
    const std::span<const double> scales = inputs_.read("scale", groups_.rows == 0 ? 0 : index / groups_.rows);
    const double global = groups_.is_nvfp4() ? inputs_.read("global_scale", 0)[0] : 1;
    for (Eigen::Index i = 0; i < y.value.size(); ++i) {
      const double own = scales[groups_.cols == 0 ? 0 : i / groups_.cols];
      const auto [in_f32, code] = groups_.is_nvfp4() ? std::pair(global, own) : std::pair(own, 1.0);
      const S unscaled = S((y.value[i] - zero_) * code);  // which is exact
      // A kernel may scale the code and the zero point apart.
      const double apart = zero_ == 0 ? 0 : u * (std::abs(y.value[i]) + std::abs(zero_));
      y.value[i] = static_cast<double>(is_reciprocal_ ? unscaled / S(in_f32) : unscaled * S(in_f32));
      y.error[i] = scaling_error(in_f32) * std::abs(y.value[i]) +
                   (is_power_of_two(in_f32) ? 0 : apart * (is_reciprocal_ ? 1 / in_f32 : in_f32));
    }
    sink("y", y.expected());
  }

 private:
  Inputs& inputs_;
  Grouping groups_;
  double zero_;
  bool is_reciprocal_;
};

Tensors quantize_tensors(const Problem& problem) {
  return Tensors{Tensor::matrix("x", problem.dtype(), problem).input().main()} + scaled_output_tensors(problem);
}

Tensors dequantize_tensors(const Problem& problem) {
  const Fill powers_of_two = [](Draw& draw, std::span<double> scales) {
    fill_uniform(-20, 5)(draw, scales);
    for (double& scale : scales) scale = std::ldexp(1, static_cast<int>(scale));
  };
  const Grouping groups(problem);
  const Fill varying = groups.is_mx() ? powers_of_two : fill_uniform(0x1p-10, groups.is_nvfp4() ? 448 : 1);
  Tensors tensors = {Tensor::matrix("x", problem.dtype(), problem).input().main(),
                     groups.rows == 0 ? given_scale_tensor("scale", problem) : scale_tensor(problem).input(varying)};
  if (groups.is_nvfp4()) tensors.push_back(given_scale_tensor("global_scale", problem));
  return tensors + Tensors{Tensor::matrix("y", problem.type("y_type"), problem).output().main()};
}

std::vector<std::string> all_code_types() { return {"e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "i8"}; }
std::vector<std::string> code_types_on_request() { return std::vector<std::string>{"u8"} + fp4_types(); }

const Format& codes_of(const Problem& problem) {
  return has_scaled_output(problem) ? problem.type("y_type") : problem.dtype();
}

Option zero_point_option(const std::string& name) {
  const auto applies = [](const Problem& problem) {
    return codes_of(problem).is_integer() && !problem.sets("scaling");
  };
  return Option::integer(name, 0, -128, 255).needs("zero_point").also_called({"zero_point"}).only_if(applies);
}

void check_zero_point(const Problem& problem) {
  const char* option = has_scaled_output(problem) ? "y_zero" : "x_zero";
  const double zero = problem.number(option);
  const Format& codes = codes_of(problem);
  if (zero < codes.lowest || zero > codes.highest) reject("{}={} is no code of {}", option, zero, codes.name);
}

}  // namespace

Operator quantize_operator() {
  const auto can_overflow = [](const Problem& problem) { return problem.type("y_type").has_nan(); };
  const Options own = {Option::type("y_type", all_code_types()).on_request(code_types_on_request()).of({"y"}),
                       Option::flag("saturate", true).needs("no_saturate").only_if(can_overflow)};
  return {.name = "quantize",
          .dtypes = {"f32", "bf16", "f16", "f64"},
          .options = own + scaling_options() + Options{zero_point_option("y_zero")},
          .tensors = quantize_tensors,
          .reference = References::of<Quantize>(),
          .check = check_zero_point,
          .couples_rows = scales_by_all_rows};
}

Operator dequantize_operator() {
  return {.name = "dequantize",
          .dtypes = all_code_types() + code_types_on_request(),
          .dtypes_on_request = code_types_on_request(),
          .options = Options{Option::type("y_type", kFloatTypes).of({"y"})} + given_scaling_options() +
                     Options{zero_point_option("x_zero")},
          .tensors = dequantize_tensors,
          .reference = References::of<Dequantize>(),
          .check = check_zero_point,
          .couples_rows = [](const Problem& problem) { return scaling_of(problem) == Scaling::per_block; }};
}

}  // namespace normcheck
