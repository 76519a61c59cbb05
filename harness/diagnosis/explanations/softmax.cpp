// Faults of log-softmax and of the loss.
#include <numeric>

#include "harness/diagnosis/explanations/hypothesis.h"

namespace normcheck {
namespace {

using Logits = std::span<const double>;

// logp is x less what `log_sum` gives.
Hypothesis with_log_sum(const std::function<double(Logits x, double max)>& log_sum) {
  return {.step = [=](const CallTensors&, Step step, int64_t, std::span<double> logp, Logits x) {
    if (step != Step::logp || std::isnan(logp[0])) return false;
    const double taken_off = log_sum(x, *std::max_element(x.begin(), x.end()));
    for (size_t i = 0; i < x.size(); ++i) logp[i] = x[i] - taken_off;
    return true;
  }};
}

// With the range of f32.
double sum_of_exponentials(Logits x, double shift) {
  const Grid grid = format("f32").grid();
  double sum = 0;
  for (const double value : x) sum += grid.round(std::exp(value - shift));
  return sum > grid.highest ? kInfinity : sum;
}

double log_sum_from(Logits x, double shift) { return shift + std::log(sum_of_exponentials(x, shift)); }

Hypotheses dropping_exponentials() {
  Hypotheses hypotheses;
  for (const auto& count : short_counts()) {
    hypotheses.push_back(
        with_log_sum([=](Logits x, double max) { return log_sum_from(x.first(count(std::ssize(x))), max); }));
  }
  return hypotheses;
}

Hypotheses starting_maximum_at(std::initializer_list<double> starts) {
  Hypotheses hypotheses;
  for (const double start : starts)
    hypotheses.push_back(with_log_sum([=](Logits x, double max) { return log_sum_from(x, std::max(max, start)); }));
  return hypotheses;
}

// The first element, or all of the first block.
Hypotheses starting_masked() {
  Hypotheses hypotheses;
  for (size_t block = 1; block <= 32768; block *= 2) {
    hypotheses.push_back(with_log_sum([=](Logits x, double max) {
      return std::ranges::max(x.first(std::min(block, x.size()))) == -kInfinity ? kNaN : log_sum_from(x, max);
    }));
  }
  return hypotheses;
}

// They count as ignored.
Hypotheses dropping_losses() {
  Hypotheses hypotheses;
  for (const auto& count : short_counts()) {
    hypotheses.push_back(
        {.input = [=](const CallTensors& call, std::string_view name, int64_t row, std::span<double> values) {
          if (name == "target" && row >= count(call.problem.rows())) values[0] = call.problem.number("ignore_index");
        }});
  }
  return hypotheses;
}

// A kernel that makes the gradient in its forward pass does not have dloss yet.
void stored_before_dloss(const CallTensors& call, PredictedRow& predicted) {
  const double dloss = call.stored("dloss", call.problem.text("reduction") == "none" ? predicted.row : 0)[0];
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

Hypotheses narrowing_log_sum() {
  Hypotheses hypotheses;
  for (const int parts : {1, 2, 3}) {
    hypotheses = hypotheses + in_16_bits([=](Grid grid) {
                   return with_log_sum([=](Logits x, double max) {
                     const double sum = sum_of_exponentials(x, max);
                     const double log = std::log((parts & 1) != 0 ? grid.round(sum) : sum);
                     return max + ((parts & 2) != 0 ? grid.round(log) : log);
                   });
                 });
  }
  return hypotheses;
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
Hypothesis dividing_loss_by(double (*divisor)(const Counts&)) {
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

// Once the sum is large, a row's loss no longer moves it. The sum lies on the grid, which a wider loss shows.
Hypothesis summing_losses_in(const Grid& grid) {
  return with_output({"loss"}, [=](const CallTensors& call, PredictedRow& predicted) {
    if (call.problem.text("reduction") == "none") return;
    const double got = call.stored("loss")[0];
    const double sum = got * (call.problem.text("reduction") == "mean" ? counts_of(call).weights : 1);
    const double doubt = call.output.tensor->format->grid().epsilon * (call.problem.flag("weight") ? 16 : 2) * sum;
    if (std::isinf(got) && predicted.value[0] * static_cast<double>(call.problem.rows()) > grid.highest)
      predicted.value[0] = got;
    if (grid.round(got) == got || std::abs(grid.round(sum) - sum) <= doubt)
      predicted.error[0] +=
          std::min(static_cast<double>(call.problem.rows() + 1) * grid.epsilon, 1.0) * predicted.value[0];
  });
}

void without_sum_of_dy(const CallTensors& call, PredictedRow& predicted) {
  const std::vector<double> dy = call.stored("dy", predicted.row);
  const double sum = std::accumulate(dy.begin(), dy.end(), 0.0);
  for (size_t i = 0; i < dy.size(); ++i) {
    predicted.value[i] = dy[i] - (dy[i] - predicted.value[i]) / sum;
    predicted.error[i] *= std::max(1 / std::abs(sum), 1.0);
  }
}

// An option has the value that `change` makes of it.
Hypothesis changing(const std::string& option, double (*change)(double value, double classes)) {
  return {.reference = [=](const Problem& problem, const Contract& contract, Inputs& inputs) {
    const auto make = problem.op().reference.fast;
    if (!problem.sets(option)) return make(problem, contract, inputs);
    const double value = change(problem.number(option), static_cast<double>(problem.cols()));
    return make(problem.with({{option, spell(value)}}), contract, inputs);
  }};
}

// To give s / (n - 1) to each of the other classes is to give s n / (n - 1) to all of them together.
double spread_over_others(double smoothing, double classes) {
  return std::min(smoothing * classes / std::max(classes - 1, 1.0), 1.0);
}

bool overflowing_smoothing(const CallTensors& call, Step step, int64_t /*row*/, std::span<double> logp, Logits /*x*/) {
  if (step != Step::logp || !call.problem.sets("label_smoothing") || call.output.name != "loss") return false;
  std::vector<double> weights = call.stored("weight");
  weights.resize(logp.size(), 1);
  if (std::inner_product(logp.begin(), logp.end(), weights.begin(), 0.0) <= -65520 &&
      call.problem.dtype().name == "f16")
    *std::ranges::min_element(logp) = -kInfinity;
  return true;
}

void without_slope_of_cap(const CallTensors& call, PredictedRow& predicted) {
  if (!call.problem.sets("softcap")) return;
  const double cap = call.problem.number("softcap");
  const std::vector<double> logits = call.stored("logits", predicted.row);
  for (size_t i = 0; i < logits.size(); ++i) {
    const double slope = 1 - std::pow(std::tanh(logits[i] / cap), 2);
    predicted.value[i] /= std::max(slope, 1e-6);
    predicted.allowance[i] /= std::max(slope, 1e-6);
    predicted.error[i] = slope < 1e-6 ? kAnything : predicted.error[i] / slope;
  }
}

Hypothesis capping_in_the_dtype(bool spares_gradients) {
  Hypothesis capping = with_habit("eager", spares_gradients);
  capping.applies = [](const Problem& problem, std::string_view) { return problem.sets("softcap"); };
  return capping;
}

}  // namespace

Explanations softmax_explanations() {
  return applying_if(
      [](const Problem& problem, std::string_view) {
        return problem.has("reduction") || forward_pass(problem.op()).name == "log_softmax";
      },
      {
          {"no_max_subtraction", "the maximum is not taken off before exp", {with_log_sum([](Logits x, double) {
             return log_sum_from(x, 0);
           })}},
          {"max_starts_at_zero", "the search for the maximum starts at 0, so rows far below that underflow",
           starting_maximum_at({0})},
          {"max_starts_too_high",
           "the search for the maximum starts at a finite value such as -1e4, so rows far below that underflow",
           starting_maximum_at({-1e3, -1e4, -5e4, -65504, -1e5, -1e6})},
          {"masked_start", "a row that starts with -inf gives NaN, as in an online softmax that takes -inf from -inf",
           starting_masked()},
          {"dropped_rows", "the last rows are left out of the sum over rows", dropping_losses()},
          {"narrow_before_dloss",
           "the gradient is stored in the dtype before it is multiplied by dloss, so a loss scale comes too late",
           {with_output({"dlogits"}, stored_before_dloss)}},
          {"dropped_tail", "the end of a row is left out of its sums", dropping_exponentials()},
          {"narrow_log_sum", "the sum of exponentials, or its log, is kept in 16 bits", narrowing_log_sum()},
          {"sum_of_dy_missing", "dx is dy - p, without the sum of dy", {with_output({"dx"}, without_sum_of_dy)}},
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
          {"smoothing_overflows",
           "label smoothing sums the log-probabilities of a row in f16, which overflows",
           {{.step = overflowing_smoothing}}},
          {"softcap_ignored", "the logits are not capped", {with_option("softcap", "0")}},
          {"softcap_slope_lost",
           "the gradient lacks the slope of the cap, 1 - tanh^2",
           {with_output({"dlogits"}, without_slope_of_cap)}},
          {"z_loss_ignored", "the z-loss is left out", {with_option("z_loss", "0")}},
          {"z_loss_halved",
           "the z-loss counts half, as when its gradient lacks the 2 of 2 z lse",
           {changing("z_loss", [](double z, double) { return z / 2; })}},
          {"log_sum_absorbed",
           "max + log(sum) is formed first, and a large maximum absorbs the log",
           {{.contract = "lse_formed=true"}},
           true,
           {},
           Proof::no_gain},
          {"narrow_column_sums",
           "the sum over rows is kept in 16 bits",
           in_16_bits(summing_losses_in),
           true,
           {},
           Proof::narrow_sum},
          {"narrow_logp",
           "the log-probabilities are stored in 16 bits on the way",
           {with_habit("logp_rounded=true"), with_habit("logp_rounded=true", true)},
           true},
          {"narrow_softcap",
           "the logits are capped in 16 bits, step by step",
           {capping_in_the_dtype(false), capping_in_the_dtype(true)},
           true},
          {"coarse_exp",
           "exp, log or tanh is off, in its 11th bit at most",
           {{.contract = "exp_ulps=4096,log_ulps=4096"}},
           true,
           {},
           Proof::scatter},
      });
}

}  // namespace normcheck
