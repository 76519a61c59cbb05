#include "harness/diagnosis/causes/observe.h"

#include "harness/cases/fitter.h"
#include "harness/diagnosis/causes/fit.h"
#include "harness/run/timing/estimate.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

constexpr const char* kUnknown = "cannot be told";

struct RowStatistics {
  double mean;
  double rstd;
  double mean_doubt = 0;
  double rstd_doubt = 0;  // relative
};

struct Sample {
  double n;
  double eps;  // as it was given
  double mean;
  double rstd;
  double variance;
  RowStatistics implied;  // those that the kernel has used; NaN where y is not finite
};

bool is_centred(const Problem& problem) { return contains(problem.op().lines->saved, "mean"); }

// Whether y is gamma (x - mean) rstd + beta, as far as the names of a formula tell.
bool is_norm_of_rows(const Problem& problem) {
  const formula::Formula& formula = *problem.op().lines;
  const auto is_known = [](const formula::Input& input) {
    return input.name == "x" || input.name == "residual" || input.name == "gamma" || input.name == "beta";
  };
  return problem.op().is_layer && formula.takes_any_rank && problem.has("eps") && formula.outputs.front() == "y" &&
         contains(formula.saved, "rstd") && std::ranges::all_of(formula.inputs, is_known);
}

// Weighted least squares for y - beta = gain (a xhat + b).
RowStatistics implied_by(const CallTensors& call, const PredictedRow& due, const Sample& truth) {
  const bool has_mean = is_centred(call.problem);
  const Tensor& tensor = *call.output.tensor;
  const Grid grid = tensor.format->grid();
  const std::vector<double> got = call.stored("y", due.row);
  const std::vector<double> gain = call.gain();
  const std::vector<double> beta = call.beta();
  // xhat may have been stored in 16 bits on the way.
  const double stored = std::max(call.problem.type("cast").grid().epsilon, 0x1p-22);
  double aa = 0, ab = 0, bb = 0, ay = 0, by = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (!std::isfinite(got[i])) return {truth.mean, kNaN};
    if (tensor.coding && (got[i] <= grid.lowest || got[i] >= grid.highest)) continue;
    const double scale = call.scale(due.row, static_cast<int64_t>(i));
    const double by_a = due.value[i] - beta[i];
    const double excess = got[i] * scale - due.value[i];
    const double noise = grid.ulp(got[i]) * scale + stored * std::abs(by_a) + 0x1p-22 * std::abs(gain[i]) + 0x1p-100;
    const double weight = 1 / (noise * noise);
    aa += weight * by_a * by_a;
    ab += weight * by_a * gain[i];
    bb += weight * gain[i] * gain[i];
    ay += weight * by_a * excess;
    by += weight * gain[i] * excess;
  }
  if (!has_mean) std::tie(ab, bb, by) = std::tuple(0, 1, 0);
  const double determinant = aa * bb - ab * ab;
  if (!(determinant > 1e-6 * aa * bb)) return {truth.mean, truth.rstd};
  const double a = 1 + (ay * bb - by * ab) / determinant;
  const double b = (by * aa - ay * ab) / determinant;
  // A rounding's standard deviation is 0.29 of its step, so these are some five of them.
  constexpr double kDoubt = 1.5;
  const double rstd = a * truth.rstd;
  return {truth.mean - (b == 0 ? 0 : b / rstd), rstd,
          has_mean ? kDoubt * std::sqrt(aa / determinant) / std::abs(rstd) : 0,
          kDoubt * std::sqrt(bb / determinant) / std::abs(a)};
}

// One for each row.
std::vector<Sample> samples_of(const Probe& probe) {
  const Problem problem = probe.test_case.problem().with({{"stats", "true"}});
  const std::vector<Stored>& tensors = probe.answer().tensors;
  const CallTensors call{problem, tensors, *find_named(tensors, "y")};
  std::vector rows(problem.rows(), Sample{static_cast<double>(problem.cols()), problem.number("eps")});
  std::vector<PredictedRow> due;
  StoredInputs inputs(tensors);
  stream_reference(problem, settled_contracts(problem, probe.answer().contract).front(), inputs,
                   {.needs_bounds = false}, [&](std::string_view output, int64_t row, const Expected& expected) {
                     if (output == "mean") rows[row].mean = expected.value[0];
                     if (output == "rstd") rows[row].rstd = expected.value[0];
                     if (output == "y") due.push_back({row, {expected.value.begin(), expected.value.end()}});
                   });
  for (size_t row = 0; row < rows.size(); ++row) {
    rows[row].variance = std::max(std::pow(rows[row].rstd, -2) - rows[row].eps, 0.0);
    rows[row].implied = implied_by(call, due[row], rows[row]);
  }
  return rows;
}

// The product with gamma may be off by so many roundings to the dtype.
Mutation with_own_statistics(const Probe& probe, int roundings) {
  return with_output({"y"}, [=, rows = samples_of(probe)](const CallTensors& call, PredictedRow& predicted) {
    const auto& [n, eps, mean, rstd, variance, own] = rows[predicted.row];
    const std::vector<double> gain = call.gain();
    const std::vector<double> beta = call.beta();
    for (size_t i = 0; i < gain.size(); ++i) {
      const double scaled = (predicted.value[i] - beta[i]) / rstd * own.rstd + (mean - own.mean) * own.rstd * gain[i];
      predicted.value[i] = scaled + beta[i];
      predicted.error[i] += std::abs(scaled) * (own.rstd_doubt + roundings * call.problem.dtype().grid().epsilon / 2) +
                            own.mean_doubt * own.rstd * std::abs(gain[i]);
    }
  });
}

class Observer {
 public:
  Observer(const Problem& problem, const KernelInfo& kernel, const CallOptions& calling)
      : problem_(problem),
        kernel_(kernel),
        calling_(calling),
        fitter_(problem.op(), kernel.declared, share_inputs(kernel.weights)) {}

  std::string divisor() {
    std::vector<double> excesses;  // 0 for n, and 1 for n - 1
    for (const Sample& one : samples({64, 8}, "spread=16")) {
      if (one.n > 1 && std::isfinite(one.implied.rstd))
        excesses.push_back((1 / (one.variance * std::pow(one.implied.rstd, 2)) - 1) * (one.n - 1));
    }
    if (excesses.empty()) return kUnknown;
    const double excess = median(excesses);
    lost_degrees_ = std::abs(excess - 1) < 0.25 ? 1 : 0;
    return lost_degrees_ == 1 ? "n - 1" : std::abs(excess) < 0.25 ? "n" : "neither n nor n - 1";
  }

  // Each way to place eps gives an estimate of it from each row. The right one gives the same at any spread.
  std::string eps() {
    constexpr std::array kPlaces = {"added under the root", "added to the root", "as a floor for the variance",
                                    "as a floor for the root"};
    std::array<std::vector<double>, kPlaces.size()> estimates;
    double given = 0;
    for (int half_octaves = 0; half_octaves < (problem_.dtype().name == "f16" ? 42 : 90); ++half_octaves) {
      for (const Sample& one :
           samples({2, 512}, "spread=" + to_text(std::exp2(-half_octaves / 2.0)), {{"eps", "0.0003"}})) {
        given = one.eps;
        const double root = 1 / one.implied.rstd;
        const double spread = std::sqrt(variance_of(one));
        if (!(spread > 0.25 * root && spread < 0.85 * root)) continue;
        const std::array<double, kPlaces.size()> eps = {root * root - spread * spread, root - spread, root * root,
                                                        root};
        for (size_t i = 0; i < eps.size(); ++i) estimates[i].push_back(eps[i]);
      }
    }
    if (estimates[0].size() < 3) return given == 0 ? kUnknown : "none, or too small to show";
    for (size_t i = 0; i < kPlaces.size(); ++i) {
      const auto [least, most] = std::ranges::minmax(estimates[i]);
      const double eps = median(estimates[i]);
      const bool is_given = std::abs(eps / given - 1) < 0.05;
      if (most > 1.2 * least || (i == 2 && std::abs(median(estimates[3]) / given - 1) < 0.05)) continue;
      const bool is_built_in = kernel_.declared.built_in.contains("eps");
      return fmt::format("{}, {}",
                         !is_given     ? fmt::format("always {:.2g}", eps)
                         : is_built_in ? to_text(given)
                                       : "the one given",
                         kPlaces[i]);
    }
    return "in no usual place";
  }

  std::string precision() {
    const std::vector<Sample> rows = samples({64, 1024}, "spread=16");
    if (rows.empty()) return kUnknown;
    std::vector<std::string> narrow;
    const auto try_grids = [&](const char* name, auto value_and_doubt) {
      for (const char* type : {"bf16", "f16"}) {
        if (!lies_on(format(type).grid(), rows, value_and_doubt)) continue;
        narrow.push_back(fmt::format("{} in {}", name, type));
        return;
      }
    };
    try_grids("the mean", [](const Sample& one) { return std::pair(one.implied.mean, one.implied.mean_doubt); });
    try_grids("the variance", [](const Sample& one) {
      return std::pair(std::pow(one.implied.rstd, -2), 2 * one.variance * (one.implied.rstd_doubt + 0x1p-20));
    });
    try_grids("rstd", [](const Sample& one) {
      return std::pair(one.implied.rstd, one.implied.rstd * (one.implied.rstd_doubt + 0x1p-22));
    });
    if (!narrow.empty()) return join(narrow, ", ");
    auto [error, doubt] = rstd_error(rows);
    if (!std::isfinite(error)) return kUnknown;
    // Equal values of x give equal roundings of xhat, so those do not average out.
    if (stores_xhat_) doubt += problem_.dtype().grid().epsilon / 2;
    if (error > doubt + 0x1p-18) return fmt::format("rstd is good to about {:.0f} bits", -std::log2(error));
    return doubt < 0x1p-18 ? "f32" : fmt::format("good to the {:.0f} bits that y can show", -std::log2(doubt));
  }

  std::string cancellation() {
    const std::vector<Sample> far =
        samples({64, 256}, problem_.dtype().bytes == 4 ? "offset=1000" : "offset=250", {{"eps", "0"}});
    if (far.empty()) return kUnknown;
    const auto [error, doubt] = rstd_error(far);
    const bool cancels =
        !(error < 2 * (doubt + rstd_error(samples({64, 256}, "normal", {{"eps", "0"}})).first) + 0x1p-10);
    return cancels ? "cancels where the mean exceeds the spread, as E[x²] - mean² does"
                   : "holds where the mean far exceeds the spread";
  }

  // With the kernel's own statistics, so that a fault of those does not hide the order.
  std::string rounding() {
    const std::optional<Case> test_case = case_for({16, 1024}, "normal", {});
    if (!test_case) return kUnknown;
    const Probe probe(*test_case, kernel_, "y", calling_);
    if (!probe.has_output()) return kUnknown;
    constexpr std::array kOrders = {"once, at the end", "xhat is rounded before the product with gamma, as in Llama",
                                    "xhat and its product with gamma are each rounded"};
    for (int roundings = 0; roundings < std::ssize(kOrders); ++roundings) {
      const Mutation own = with_own_statistics(probe, roundings);
      if (probe.verdict_under({.contract = "xhat_rounded=false,product_rounded=false", .output = own.output}) !=
          Verdict::pass)
        continue;
      stores_xhat_ = roundings > 0;
      return kOrders[roundings];
    }
    return probe.verdict_under(find_named(causes(), "truncating_cast")->mutations[0]) == Verdict::pass
               ? "y is cut off towards zero"
               : "in no usual order";
  }

 private:
  [[nodiscard]] std::optional<Case> case_for(const Shape& shape, const std::string& inputs,
                                             const Settings& settings) const {
    Case test_case =
        fitter_.fit({Problem(problem_.op(), problem_.dtype().name, shape, settings), InputKind::parse(inputs), 1});
    return fitter_.skip_reason(test_case).empty() ? std::optional(std::move(test_case)) : std::nullopt;
  }

  [[nodiscard]] std::vector<Sample> samples(const Shape& shape, const std::string& inputs,
                                            const Settings& settings = {}) const {
    const std::optional<Case> test_case = case_for(shape, inputs, settings);
    if (!test_case) return {};
    const Probe probe(*test_case, kernel_, "y", calling_);
    return probe.has_output() ? samples_of(probe) : std::vector<Sample>();
  }

  [[nodiscard]] double variance_of(const Sample& one) const { return one.variance * one.n / (one.n - lost_degrees_); }

  // The largest of each, relative. Any eps is lost in the rows that this is used on.
  [[nodiscard]] std::pair<double, double> rstd_error(const std::vector<Sample>& rows) const {
    std::vector<double> ratios;
    double doubt = 0;
    for (const Sample& one : rows) {
      if (!std::isfinite(one.implied.rstd)) return {kInfinity, 0};
      ratios.push_back(one.implied.rstd * std::sqrt(variance_of(one) + one.eps));
      doubt = std::max(doubt, one.implied.rstd_doubt);
    }
    if (ratios.empty()) return {kInfinity, 0};
    // What all rows have in common is a matter of the formula, not of precision.
    const auto [least, most] = std::ranges::minmax(ratios);
    return {(most - least) / 2, doubt};
  }

  // All of them, and so many so sharply that it cannot be chance.
  template <class Measure>
  static bool lies_on(const Grid& grid, const std::vector<Sample>& rows, Measure value_and_doubt) {
    double chance = 1;
    for (const Sample& one : rows) {
      const auto [value, doubt] = value_and_doubt(one);
      if (!(std::abs(grid.round(value) - value) <= doubt)) return false;
      if (value != 0) chance *= std::min(2 * doubt / grid.ulp(value), 1.0);
    }
    return chance < 1e-12;
  }

  const Problem& problem_;
  const KernelInfo& kernel_;
  const CallOptions& calling_;
  Fitter fitter_;
  double lost_degrees_ = 0;
  bool stores_xhat_ = false;
};

}  // namespace

Observations observe(const Problem& problem, const KernelInfo& kernel, const CallOptions& calling) {
  if (!is_norm_of_rows(problem)) return {};
  Observer observer(problem, kernel, calling);
  // Each builds on those before it.
  Observations seen = {{"divisor", observer.divisor()}, {"eps", observer.eps()}};
  if (problem.dtype().bytes == 2) seen.emplace_back("rounding", observer.rounding());
  seen.emplace_back("statistics", observer.precision());
  if (is_centred(problem)) seen.emplace_back("variance", observer.cancellation());
  return seen;
}

}  // namespace normcheck
