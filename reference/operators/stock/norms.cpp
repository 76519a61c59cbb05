// The operators that start with LayerNorm or RMSNorm of each row.
#include "reference/operators/codes/bounded.h"
#include "reference/operators/codes/scaling.h"
#include "reference/operators/stock/stock.h"

namespace normcheck {
namespace {

bool is_centred(const Problem& problem) {
  return problem.has("norm") ? problem.text("norm") == "layer_norm"
                             : problem.op().name.find("layer_norm") != std::string::npos;
}

// These become inputs, so their bits must be the same on every machine.
struct RowStatistics {
  explicit RowStatistics(const Problem& problem)
      : cast(problem.sets("cast") ? &problem.type("cast") : nullptr),
        centred(is_centred(problem)),
        eps(problem.has("eps") ? problem.number("eps") : 0) {}

  // The mean and rstd.
  std::array<double, 2> operator()(std::span<const double> stored) const {
    const Array x = cast != nullptr ? rounded(cast->grid(), view(stored)) : view(stored);
    const double mean = centred ? mean_of(x) : 0;
    return {mean, 1 / std::sqrt(mean_of((x - mean).square()) + eps)};
  }

  const Format* cast;
  bool centred;
  double eps;
};

Fill fill_gamma(const Problem& problem) {
  const double one = problem.flag("zero_centered") ? 0 : 1;
  return [=, usual = fill_normal(one, problem.number("gamma_spread")), zeros = problem.number("gamma_zeros")](
             Draw& draw, std::span<double> gamma) {
    usual(draw, gamma);
    std::vector<double> chances(zeros == 0 ? 0 : gamma.size());
    draw.uniform(chances);
    for (size_t i = 0; i < chances.size(); ++i) gamma[i] = chances[i] < zeros ? one - 1 : gamma[i];
  };
}

void describe_weights(Tensors& tensors, const Problem& problem) {
  set(tensors, "gamma", &Tensor::fill, fill_gamma(problem));
  set(tensors, "gamma", &Tensor::aliases, split("weight,scale,gain,g,w", ','));
  set(tensors, "beta", &Tensor::aliases, split("bias,shift,b", ','));
}

void describe_forward(Tensors& tensors, const Problem& /*problem*/) {
  set(tensors, "residual", &Tensor::fill, Fill());
  if (!find_named(tensors, "y")->coding) set(tensors, "y", &Tensor::over, "x");
}

// With saved statistics it gets the sum that the forward pass stored, in the place of x and the residual.
void describe_backward(Tensors& tensors, const Problem& problem) {
  set(tensors, "residual", &Tensor::fill, Fill());
  drop(tensors, "beta");
  if (problem.flag("residual") && !problem.flag("recompute")) {
    tensors.front() = Tensor::matrix("residual_out", problem.type("residual_type"), problem).input().main();
    drop(tensors, "residual");
  }
  const std::string source = tensors.front().name;
  for (const size_t which : {0, 1}) {
    set(tensors, which == 0 ? "mean" : "rstd", &Tensor::fill,
        [=, statistics = RowStatistics(problem)](Draw& draw, std::span<double> row) {
          row[0] = statistics(draw.input(source))[which];
        });
  }
  set(tensors, "dy", &Tensor::fill, fill_dy(problem, *find_named(tensors, "dy")->format, source));
  set(tensors, "dresidual_out", &Tensor::fill, fill_normal(0, 1));
  set(tensors, "dx", &Tensor::over, "dy");
}

void describe_quantized(Tensors& tensors, const Problem& problem) {
  for (const char* scale : {"x_scale", "y_scale"})
    set(tensors, scale, &Tensor::fill, fill_constant(problem.number(scale)));
  set(tensors, "y", &Tensor::format, &problem.dtype());
  set(tensors, "y", &Tensor::coding, Coding{.scale = "y_scale", .zero = problem.number("y_zero")});
}

// Here weight, bias and scale are tensors of their own, and no other names for the norm's.
void describe_chain(Tensors& tensors, const Problem& problem) {
  const int64_t features = problem.integer("features");
  if (!problem.op().forward.empty()) drop(tensors, "bias");
  set(tensors, "scale", &Tensor::fill, fill_constant(problem.number("scale")));
  if (problem.has("dy")) set(tensors, "dy", &Tensor::fill, fill_dy(problem, problem.dtype(), "x"));
  for (Tensor& tensor : tensors) {
    tensor.aliases.clear();
    if (tensor.name == "y" || tensor.name == "dy")
      tensor.lay_out_as(Tensor::matrix("", *tensor.format, problem, features));
    if (tensor.name.ends_with("weight"))
      tensor.lay_out_as(Tensor::shared("", *tensor.format, problem.cols(), features));
  }
}

void check_cast(const Problem& problem) {
  if (!problem.sets("cast")) return;
  if (problem.dtype().name != "f32") reject("cast needs the dtype f32: it is the step from f32 down to 16 bits");
  for (const char* option : {"y_type", "weight_type", "residual"}) {
    if (problem.sets(option)) reject("cast does not go with {}", option);
  }
}

std::vector<Tightening> norm_tightenings(const Problem& problem) {
  std::vector<Tightening> fields = {depth_tightening()};
  if (is_centred(problem)) fields.insert(fields.end(), {{"welford=false"}, {"shifted=false"}});
  if (problem.dtype().bytes == 2) fields.push_back({"xhat_rounded=false", "xhat_rounded=true"});
  if (!problem.op().forward.empty() && problem.flag("gamma")) fields.push_back(batch_depth_tightening());
  return fields;
}

std::vector<Operator> with_gamma(std::vector<Operator> passes, const Options& more) {
  const auto has_gamma = [](const Problem& problem) { return problem.flag("gamma"); };
  const Options spreads = {Option::number("gamma_spread", 0.5, 0, 100).for_tensors().only_if(has_gamma),
                           Option::number("gamma_zeros", 0, 0, 1).for_tensors().only_if(has_gamma)};
  for (Operator& op : passes = with_own_inputs(std::move(passes))) {
    op.options = op.options + spreads + more;
    op.tightenings = norm_tightenings;
    change_tensors(op, describe_weights);
  }
  return passes;
}

Option dims_option() { return Option::integer(std::string(kRowDims), 1, 1, 8); }

}  // namespace

Fill fill_dy(const Problem& problem, const Format& type, const std::string& source) {
  return fill_gradient(problem, type, [=, statistics = RowStatistics(problem)](Draw& draw, std::span<double> dy) {
    const std::span<const double> x = draw.input(source);
    const auto [mean, rstd] = statistics(x);
    draw.normal(dy);
    for (size_t i = 0; i < dy.size(); ++i) {
      const double xhat = (x[i % x.size()] - mean) * rstd;
      dy[i] = dy[i] / 8 + (std::isfinite(xhat) ? xhat : 0);
    }
  });
}

std::vector<Operator> norm_passes(const std::string& name) {
  std::vector<Operator> passes = with_gamma(passes_of_file(name, {{"residual", "residual_out"}}), {dims_option()});
  for (Operator& op : passes) {
    op.check = check_cast;
    // Only the inputs declare it, since a kernel may also give an f32 sum of two 16-bit rows.
    find_named(op.options, "residual_type")->typed = {"residual", "dresidual_out"};
    change_tensors(op, op.forward.empty() ? describe_forward : describe_backward);
  }
  find_named(passes[1].options, "y_type")->typed = {"y", "dy"};
  passes[0].by_position = split(name == "layer_norm" ? "x,gamma,beta,eps" : "x,gamma,eps", ',');
  return passes;
}

Operator quantized_layer_norm() {
  const auto scale = [](const char* name) { return Option::number(name, 0x1p-5, 1e-12, 1e12).for_tensors(); };
  Operator op =
      with_gamma(passes_of_file("quantized_layer_norm"), {dims_option(), scale("x_scale"), scale("y_scale")}).front();
  op.check = check_zero_points;
  change_tensors(op, describe_quantized);
  return op;
}

std::vector<Operator> norm_linear_passes() {
  const auto casts = [](const Problem& problem) { return problem.sets("via"); };
  std::vector<Operator> passes =
      with_gamma(passes_of_file("norm_linear"), {Option::number("scale", 1, 1e-30, 1e30).for_tensors().only_if(casts)});
  for (Operator& op : passes) {
    find_named(op.options, "features")->told_to_kernels = false;
    change_tensors(op, describe_chain);
  }
  return passes;
}

}  // namespace normcheck
