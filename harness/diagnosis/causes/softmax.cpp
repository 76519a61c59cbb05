// Faults of log-softmax and of the loss.
#include <numeric>

#include "harness/diagnosis/causes/likeness.h"

namespace normcheck {
namespace {

constexpr const char* kMaximum = "exp(x - at(max(x)))";

// This is taken off in the place of the maximum, and the exponentials have the range of f32.
Mutation taking_off(const std::string& shift) {
  return {.lines = with_rules({{kMaximum, shift}, {"sum(exp(a))", "as_f32(sum(as_f32(exp(a)), axis))"}}).lines,
          .overflows = true};
}

Mutations starting_maximum_at(std::initializer_list<double> starts) {
  Mutations mutations;
  for (const double start : starts) mutations.push_back(taking_off(fmt::format("maximum(it, {})", start)));
  return mutations;
}

// The first element, or all of the first block.
Mutations starting_masked() {
  Mutations mutations;
  for (size_t block = 1; block <= 32768; block *= 2) {
    mutations.push_back(with_rules(
        {{kMaximum, fmt::format("where(max(where(arange(n) < {}, x, -inf), axis) == -inf, inf - inf, it)", block)}}));
  }
  return mutations;
}

// A kernel that makes the gradient in its forward pass does not have dloss yet.
void stored_before_dloss(const CallTensors& call, PredictedRow& predicted) {
  const Stored* stored = find_named(call.tensors, "dloss");
  const double dloss = stored == nullptr ? 0 : call.stored("dloss", stored->tensor->rows > 1 ? predicted.row : 0)[0];
  const Grid grid = call.problem.dtype().grid();
  for (size_t i = 0; i < predicted.value.size() && dloss != 0; ++i) {
    const double slack = predicted.error[i] + predicted.allowance[i];
    const double one = grid.round((predicted.value[i] - slack) / dloss) * dloss;
    const double other = grid.round((predicted.value[i] + slack) / dloss) * dloss;
    predicted.value[i] = (one + other) / 2;
    predicted.allowance[i] = std::abs(one - other) / 2;
    predicted.error[i] = 0x1p-22 * std::abs(predicted.value[i]);
  }
}

Mutations narrowing_log_sum() {
  Mutations mutations;
  for (const char* type : {"bf16", "f16"}) {
    const Rule of_log = {"log(sum(exp(a)))", fmt::format("rounded(it, {})", type)};
    const Rule of_sum = {"sum(exp(a))", of_log.replacement};
    mutations = mutations + Mutations{with_rules({of_sum}), with_rules({of_log}), with_rules({of_log, of_sum})};
  }
  return mutations;
}

struct Counts {
  double weights = 0;  // of the rows that count
  double counted = 0;
  double rows = 0;
};

Counts counts_of(const CallTensors& call) {
  const std::vector<double> weights = call.stored("weight");
  const double ignored = call.problem.number("ignore_index");
  Counts counts{.rows = static_cast<double>(call.problem.rows())};
  for (int64_t row = 0; row < call.problem.rows(); ++row) {
    const double target = call.stored("target", row)[0];
    if (target == ignored) continue;
    counts.weights += weights.empty() ? 1 : weights[static_cast<size_t>(target)];
    ++counts.counted;
  }
  return counts;
}

// A mean is divided by this, and not by the weights.
Mutation dividing_loss_by(double (*divisor)(const Counts&)) {
  return with_output({"loss", "dlogits"}, [=](const CallTensors& call, PredictedRow& predicted) {
    if (call.problem.text("reduction") != "mean") return;
    if (call.problem.sets("z_loss") && call.problem.flag("weight")) {  // its two parts have different divisors
      std::ranges::fill(predicted.error, kAnything);
      return;
    }
    const Counts counts = counts_of(call);
    const double factor = counts.weights / divisor(counts);
    for (std::vector<double>* part : {&predicted.value, &predicted.error, &predicted.allowance}) {
      for (double& value : *part) value = factor == 0 ? 0 : value * factor;
    }
  });
}

void overflowing_f16(const CallTensors& call, PredictedRow& predicted) {
  const double rows = call.problem.text("reduction") == "mean" ? static_cast<double>(call.problem.rows()) : 1;
  if (predicted.value[0] * rows >= 65520) predicted.value[0] = kInfinity;
}

void without_sum_of_dy(const CallTensors& call, PredictedRow& predicted) {
  const std::vector<double> dy = call.stored("dy", predicted.row);
  if (dy.size() != predicted.value.size()) return;
  const double sum = std::accumulate(dy.begin(), dy.end(), 0.0);
  for (size_t i = 0; i < dy.size(); ++i) {
    predicted.value[i] = dy[i] - (dy[i] - predicted.value[i]) / sum;
    predicted.error[i] *= std::max(1 / std::abs(sum), 1.0);
  }
}

// An option has the value that `change` makes of it.
Mutation changing(const std::string& option, double (*change)(double value, double classes)) {
  const auto fit = [=](const ErrorPattern& pattern) {
    return with_option(option,
                       to_text(change(pattern.problem.number(option), static_cast<double>(pattern.problem.cols()))));
  };
  return {.fit = fit, .conditions = {[=](const Problem& problem, std::string_view) { return problem.sets(option); }}};
}

// To give s / (n - 1) to each of the other classes is to give s n / (n - 1) to all of them together.
double spread_over_others(double smoothing, double classes) {
  return std::min(smoothing * classes / std::max(classes - 1, 1.0), 1.0);
}

bool smooths_in_f16(const Problem& problem, std::string_view output) {
  return problem.sets("label_smoothing") && output == "loss" && problem.dtype().name == "f16";
}

Mutations capping_in_16_bits() {
  Mutations mutations;
  for (const char* rounding : {"as_bf16", "as_f16", "as_bf16_alone", "as_f16_alone"}) {
    const Rule rule = {"c * tanh(x / c)", fmt::format("{0}(c * {0}(tanh({0}(x / c))))", rounding)};
    mutations.push_back({.contract = "eager", .imitation = with_rules({rule}).lines});
  }
  return mutations;
}

bool is_loss(const Problem& problem, std::string_view /*output*/) {
  return problem.has("reduction") && problem.has("ignored");  // which says that it draws classes
}

bool is_log_softmax(const Problem& problem, std::string_view output) {
  return problem.op().lines->mentions("log_softmax") && has_no_products(problem, output);
}

}  // namespace

Causes softmax_causes() {
  const Causes of_any = {
      {"no_max_subtraction", "the maximum is not taken off before exp", {taking_off("0")}},
      {"max_starts_at_zero", "the search for the maximum starts at 0, so rows far below that underflow",
       starting_maximum_at({0})},
      {"max_starts_too_high",
       "the search for the maximum starts at a finite value such as -1e4, so rows far below that underflow",
       starting_maximum_at({-1e3, -1e4, -5e4, -65504, -1e5, -1e6})},
      {"masked_start", "a row that starts with -inf gives NaN, as in an online softmax that takes -inf from -inf",
       starting_masked()},
      {"narrow_log_sum", "the sum of exponentials, or its log, is kept in 16 bits", narrowing_log_sum()},
      {"softcap_ignored", "the logits are not capped", {with_option("softcap", "0")}},
      {"softcap_slope_lost", "the gradient lacks the slope of the cap, 1 - tanh^2",
       only_if(is_backward, Mutations{with_rules({{"c * tanh(x / c)", "in_place_of(x, it)"}})})},
      {"narrow_softcap", "the logits are capped in 16 bits, step by step", capping_in_16_bits(), true},
  };
  const Causes of_losses = {
      {"narrow_before_dloss",
       "the gradient is stored in the dtype before it is multiplied by dloss, so a loss scale comes too late",
       {with_output({"dlogits"}, stored_before_dloss)}},
      {"ignored_rows_counted",
       "rows that are ignored count in the mean",
       {dividing_loss_by([](const Counts& counts) { return counts.weights + counts.rows - counts.counted; }),
        dividing_loss_by([](const Counts& counts) { return counts.rows; })}},
      {"mean_over_count",
       "the mean is over the number of rows, not over their weights",
       {dividing_loss_by([](const Counts& counts) { return counts.counted; })}},
      {"f16_overflow",
       "the count of rows, or the sum of their losses, overflows f16",
       {dividing_loss_by([](const Counts& counts) { return format("f16").grid().round(counts.weights); }),
        with_output({"loss"}, overflowing_f16)}},
      {"smoothing_ignored", "label smoothing is left out", {with_option("label_smoothing", "0")}},
      {"smoothing_spares_target",
       "label smoothing is spread over the n - 1 other classes, not over all n",
       {changing("label_smoothing", spread_over_others)}},
      {"smoothing_overflows", "label smoothing sums the log-probabilities of a row in f16, which overflows",
       only_if(smooths_in_f16, Mutations{with_rules({{"-sum(t)", "where(it >= 65520, inf, it)"}})})},
      {"z_loss_ignored", "the z-loss is left out", {with_option("z_loss", "0")}},
      {"z_loss_halved",
       "the z-loss counts half, as when its gradient lacks the 2 of 2 z lse",
       {changing("z_loss", [](double z, double) { return z / 2; })}},
  };
  const Causes of_logarithms = {
      {"sum_of_dy_missing", "dx is dy - p, without the sum of dy", {with_output({"dx"}, without_sum_of_dy)}},
      {"log_sum_absorbed",
       "max + log(sum) is formed first, and a large maximum absorbs the log",
       {{.contract = "lse_formed=true"}},
       true,
       {},
       Proof::no_gain},
      {"narrow_logp",
       "the log-probabilities are stored in 16 bits on the way",
       {with_habit("logp_rounded", "logp_rounded=true"), with_habit("logp_rounded", "logp_rounded=true", true)},
       true},
      {"coarse_exp",
       "exp, log or tanh is off, in its 11th bit at most",
       {{.contract = "exp_ulps=4096,log_ulps=4096,tanh_ulps=4096"}},
       true,
       {},
       Proof::scatter},
  };
  return of_any + only_if(is_loss, of_losses) + only_if(is_log_softmax, of_logarithms);
}

}  // namespace normcheck
