// quantize and dequantize.
#include "reference/operators/codes/coded.h"
#include "reference/operators/codes/scaling.h"
#include "reference/operators/stock/stock.h"

namespace normcheck {
namespace {

std::vector<std::string> usual_code_types() { return {"e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "i8"}; }
std::vector<std::string> code_types_on_request() { return std::vector<std::string>{"u8"} + fp4_types(); }

Option zero_point_option(const std::string& name) {
  const auto applies = [](const Problem& problem) {
    return problem.type(has_scaled_output(problem) ? "y_type" : "dtype").is_integer() && !problem.sets("scaling");
  };
  return Option::integer(name, 0, -128, 255).needs("zero_point").also_called({"zero_point"}).only_if(applies);
}

void describe_dequantize(Tensors& tensors, const Problem& problem) {
  const Fill powers_of_two = [](Draw& draw, std::span<double> scales) {
    fill_uniform(-20, 5)(draw, scales);
    for (double& scale : scales) scale = std::ldexp(1, static_cast<int>(scale));
  };
  const Grouping groups(problem);
  const Fill varying = groups.is_mx() ? powers_of_two : fill_uniform(0x1p-10, groups.is_nvfp4() ? 448 : 1);
  tensors = {
      Tensor::matrix("x", problem.dtype(), problem).input().main(),
      groups.rows == 0 ? given_scale_tensor("scale", problem) : scale_tensor(problem, problem.cols()).input(varying)};
  if (groups.is_nvfp4()) tensors.push_back(given_scale_tensor("global_scale", problem));
  tensors.push_back(Tensor::matrix("y", problem.type("y_type"), problem).output().main());
}

Operator cast_of_file(const std::string& name) {
  Operator op = with_own_inputs(passes_of_file(name)).front();
  op.check = check_zero_points;
  op.tightenings = nullptr;
  op.open_roundings = nullptr;  // nothing is computed that could be stored on the way
  return op;
}

}  // namespace

Operator quantize() {
  const auto can_overflow = [](const Problem& problem) { return problem.type("y_type").has_nan(); };
  Operator op = cast_of_file("quantize");
  *find_named(op.options, "y_type") =
      Option::type("y_type", usual_code_types()).on_request(code_types_on_request()).of({"y"});
  op.options.push_back(Option::flag("saturate", true).needs("no_saturate").only_if(can_overflow));
  op.options.push_back(zero_point_option("y_zero"));
  return op;
}

Operator dequantize() {
  Operator op = cast_of_file("dequantize");
  op.options = Options{Option::type("y_type", kFloatTypes).of({"y"})} + given_scaling_options() +
               Options{zero_point_option("x_zero")};
  change_tensors(op, describe_dequantize);
  return with_scales_applied(std::move(op));
}

}  // namespace normcheck
