#include "reference/operators/norm/description.h"

#include "reference/operators/by_hand/bounded.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

struct Statistics {
  double mean;
  double rstd;
};

// These become inputs, so their bits must be the same on every machine.
struct RowStatistics {
  explicit RowStatistics(const Problem& problem)
      : cast(problem.type("cast").grid()),
        casts(problem.sets("cast")),
        centred(is_centred(problem)),
        eps(problem.has("eps") ? problem.number("eps") : 0) {}

  Statistics operator()(std::span<const double> stored) const {
    const Array x = casts ? rounded(cast, view(stored)) : view(stored);
    const double mean = centred ? mean_of(x) : 0;
    return {mean, 1 / std::sqrt(mean_of((x - mean).square()) + eps)};
  }

  Grid cast;
  bool casts;
  bool centred;
  double eps;
};

bool has_gamma(const Problem& problem) { return problem.flag("gamma"); }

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

}  // namespace

Options affine_options(bool beta_by_default) {
  return {Option::number("eps", 1e-5, 0, 1e6).also_called({"epsilon", "variance_epsilon"}),
          Option::flag("gamma", true).needs("no_gamma"),
          Option::flag("beta", beta_by_default).needs(beta_by_default ? "no_beta" : "beta"),
          Option::flag("zero_centered", false).needs("zero_centered").only_if(has_gamma),
          Option::number("gamma_spread", 0.5, 0, 100).for_tensors().only_if(has_gamma),
          Option::number("gamma_zeros", 0, 0, 1).for_tensors().only_if(has_gamma)};
}

Options norm_options(Norm norm) {
  const auto has_weights = [](const Problem& problem) { return has_gamma(problem) || has_beta(problem); };
  const auto has_residual = [](const Problem& problem) { return problem.flag("residual"); };
  const Options own = {
      Option::integer("dims", 1, 1, 8),
      Option::type("weight_type", kSameOrFloatTypes).of({"gamma", "beta"}).needs("mixed_types").only_if(has_weights),
      Option::type("cast", kSameOrFloatTypes).needs("cast"), Option::flag("residual", false).needs("residual"),
      // Only the inputs declare it, since a kernel may also give an f32 sum of two 16-bit rows.
      Option::type("residual_type", {std::string(kSameType), "f32"})
          .of({"residual", "dresidual_out"})
          .needs("residual_type")
          .only_if(has_residual)};
  return affine_options(norm == Norm::layer) + own;
}

std::string name_of(Norm norm) { return norm == Norm::layer ? "layer_norm" : "rms_norm"; }

std::vector<Tightening> norm_tightenings(const Problem& problem) {
  std::vector<Tightening> fields = {depth_tightening()};
  if (is_centred(problem)) fields.insert(fields.end(), {{"welford=false"}, {"shifted=false"}});
  if (problem.dtype().bytes == 2) fields.push_back({"xhat_rounded=false", "xhat_rounded=true"});
  if (!problem.op().forward.empty() && has_gamma(problem)) fields.push_back(batch_depth_tightening());
  return fields;
}

Forks norm_forks(const Problem& problem) {
  Forks forks;
  const bool narrow = problem.dtype().bytes == 2;
  const bool narrow_gamma = problem.type(problem.sets("cast") ? "cast" : "weight_type").bytes == 2;
  if (problem.flag("residual") && problem.type("residual_type").bytes == 2)
    forks.push_back(&Contract::residual_rounded);
  if (narrow_gamma && problem.flag("zero_centered")) forks.push_back(&Contract::gamma_rounded);
  if (narrow && (problem.type("y_type").bytes == 1 || problem.has("norm"))) forks.push_back(&Contract::y_rounded);
  return forks;
}

void check_norm_options(const Problem& problem) {
  if (!problem.sets("cast")) return;
  if (problem.dtype().name != "f32") reject("cast needs the dtype f32: it is the step from f32 down to 16 bits");
  for (const char* option : {"y_type", "weight_type", "residual"}) {
    if (problem.sets(option)) reject("cast does not go with {}", option);
  }
}

const Format& result_type(const Problem& problem) { return problem.type(problem.sets("cast") ? "cast" : "y_type"); }

bool is_centred(const Problem& problem) {
  return problem.has("norm") ? problem.text("norm") == name_of(Norm::layer) : problem.op().is_centred;
}

bool has_beta(const Problem& problem) { return problem.flag("beta") && (is_centred(problem) || !problem.has("norm")); }

Tensors weight_tensors(const Problem& problem, const Format& type, bool with_beta) {
  Tensors tensors;
  if (has_gamma(problem)) {
    tensors.push_back(Tensor::per_column("gamma", type, problem)
                          .input(fill_gamma(problem))
                          .also_called({"weight", "scale", "gain", "g", "w"}));
  }
  if (with_beta)
    tensors.push_back(
        Tensor::per_column("beta", type, problem).input(fill_normal(0, 0.25)).also_called({"bias", "shift", "b"}));
  return tensors;
}

Tensors weight_gradient_tensors(const Problem& problem, const Format& type) {
  Tensors tensors;
  if (has_gamma(problem))
    tensors.push_back(Tensor::per_column("dgamma", type, problem).output().gradient("gamma").also_called({"dweight"}));
  if (has_beta(problem))
    tensors.push_back(Tensor::per_column("dbeta", type, problem).output().gradient("beta").also_called({"dbias"}));
  return tensors;
}

Tensors saved_statistics(const Problem& problem, const std::string& source) {
  const auto saved = [&](const char* name, double Statistics::*member) {
    return Tensor::per_row(name, format("f32"), problem)
        .saved()
        .input([=, statistics = RowStatistics(problem)](Draw& draw, std::span<double> row) {
          row[0] = statistics(draw.input(source)).*member;
        });
  };
  if (!is_centred(problem)) return {saved("rstd", &Statistics::rstd)};
  return {saved("mean", &Statistics::mean), saved("rstd", &Statistics::rstd)};
}

Fill fill_dy(const Problem& problem, const std::string& source) {
  const Fill correlated = [=, statistics = RowStatistics(problem)](Draw& draw, std::span<double> dy) {
    const std::span<const double> x = draw.input(source);
    const auto [mean, rstd] = statistics(x);
    draw.normal(dy);
    for (size_t i = 0; i < dy.size(); ++i) {
      const double xhat = (x[i % x.size()] - mean) * rstd;
      dy[i] = dy[i] / 8 + (std::isfinite(xhat) ? xhat : 0);
    }
  };
  return fill_gradient(problem, result_type(problem), correlated);
}

}  // namespace normcheck
