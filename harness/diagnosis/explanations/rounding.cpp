// Faults of the last rounding, and of scales.
#include "harness/diagnosis/explanations/hypothesis.h"

namespace normcheck {
namespace {

// The output is round(format, value), counted in codes. That must not fall as the value rises.
Hypothesis rounding_by(const std::function<double(const Format&, double)>& round, bool saturates = true) {
  const auto change = [=](const CallTensors& call, PredictedRow& predicted) {
    const Format& format = *call.output.tensor->format;
    for (size_t i = 0; i < predicted.value.size(); ++i) {
      const double scale = call.scale(predicted.row, static_cast<int64_t>(i));
      const double codes = predicted.value[i] / scale;
      const double slack = std::isfinite(codes) ? (predicted.error[i] + predicted.allowance[i]) / scale +
                                                      (scale == binade(scale) ? 0 : 0x1p-22 * std::abs(codes))
                                                : 0;
      const double low = round(format, codes - slack) * scale;
      const double high = round(format, codes + slack) * scale;
      predicted.value[i] = (low + high) / 2;
      predicted.allowance[i] = high > low ? (high - low) / 2 : 0;
      predicted.error[i] = 0;
    }
  };
  return {.output = change, .saturates = saturates};
}

// With the steps of the format's grid, and none of its limits.
template <double (*kToWhole)(double)>
double on_grid(const Format& format, double value) {
  const double step = format.grid().ulp(value);
  return std::isfinite(value) ? kToWhole(value / step) * step : value;
}

double truncated(const Format& format, double value) {
  const double cut = on_grid<std::trunc>(format, value);
  return std::isfinite(cut) && format.bytes == 2 ? std::clamp(cut, format.lowest, format.highest) : cut;
}

double flushed(const Format& format, double value) {
  return format.has_nan() && std::abs(format.grid().round(value)) < std::ldexp(1, format.min_exponent) ? 0 : value;
}

double wrapped(const Format& format, double value) {
  if (format.has_nan() || !(std::abs(value) < 0x1p31)) return format.has_nan() ? value : kNaN;
  const double code = std::rint(value) - format.lowest;
  return code - 256 * std::floor(code / 256) + format.lowest;
}

// The kernel divides by other(scale).
Hypothesis dividing_by(const std::function<double(double)>& other) {
  return with_output({"y"}, [=](const CallTensors& call, PredictedRow& predicted) {
    for (size_t i = 0; call.output.tensor->coding && i < predicted.value.size(); ++i) {
      const double scale = call.scale(predicted.row, static_cast<int64_t>(i));
      const double factor = scale / other(scale);
      predicted.value[i] *= factor;
      predicted.error[i] = predicted.error[i] * factor + 0x1p-22 * std::abs(predicted.value[i]);
      predicted.allowance[i] *= factor;
    }
  });
}

Hypotheses with_other_scale(const std::function<double(double)>& other) {
  Hypothesis dequantizing = with_input("scale", other);
  dequantizing.input = [input = dequantizing.input](const CallTensors& call, auto... rest) {
    if (call.problem.op().name == "dequantize") input(call, rest...);
  };
  return {dividing_by(other), dequantizing};
}

Hypothesis taking_amax_of(double (*change)(double)) {
  return {.step = [=](const CallTensors&, Step step, int64_t, std::span<double> values, std::span<const double>) {
    if (step == Step::amax_source) std::transform(values.begin(), values.end(), values.begin(), change);
    return false;
  }};
}

Hypothesis with_history_unrolled() {
  return {.input = [](const CallTensors&, std::string_view name, int64_t, std::span<double> values) {
    if (name == "history") std::shift_left(values.begin(), values.end(), 1);
  }};
}

void without_zero_point(const CallTensors& call, PredictedRow& predicted) {
  const std::optional<Coding>& coding = call.output.tensor->coding;
  for (double& value : predicted.value) value -= coding ? coding->zero * call.scale(0, 0) : 0;
}

void with_old_scale(const CallTensors& call, PredictedRow& predicted) { predicted.value = call.stored("scale"); }

bool has_codes(const Problem& problem, std::string_view /*output*/) {
  return problem.dtype().bytes == 1 || problem.type("y_type").bytes == 1;
}

}  // namespace

Explanations rounding_explanations() {
  const auto through = [](Grid grid) {
    return rounding_by([=](const Format&, double value) { return grid.round(value); });
  };
  const auto narrow = [](const char* type) {
    return with_other_scale([grid = format(type).grid()](double scale) { return grid.round(scale); });
  };
  return applying_if(
             [](const Problem&, std::string_view output) { return output != "mean" && output != "rstd"; },
             {
                 {"truncating_cast",
                  "the result is cut off towards zero or rounded down, not rounded to the nearest",
                  {rounding_by(truncated), rounding_by(on_grid<std::floor>)}},
                 {"ties_away", "ties are rounded away from zero, not to even", {rounding_by(on_grid<std::round>)}},
                 {"subnormals_flushed", "results below the least normal value become zero", {rounding_by(flushed)}},
                 {"double_rounding", "the result is rounded to another type on its way to its own",
                  in_16_bits(through) + Hypotheses{through(format("f32").grid())}},
             }) +
         applying_if(
             has_codes,
             {
                 {"clamp_at_448",
                  "values are clamped at 448, which is the limit of e4m3 alone",
                  {rounding_by([](const Format&, double value) { return std::clamp(value, -448.0, 448.0); })}},
                 {"no_saturation",
                  "values beyond the range overflow or wrap, and are not clamped",
                  {rounding_by(wrapped, false)}},
                 {"zero_point_ignored", "the zero point is not added", {with_output({"y"}, without_zero_point)}},
                 {"scale_inverted", "the scale multiplies where it should divide, or the other way round",
                  with_other_scale([](double scale) { return 1 / scale; })},
                 {"narrow_scale", "the scale is kept in 16 bits", narrow("bf16") + narrow("f16")},
                 {"amax_of_positives", "amax is taken without the absolute value", {taking_amax_of([](double value) {
                    return std::max(value, 0.0);
                  })}},
                 {"stale_scale",
                  "the next scale does not take this step's amax into account",
                  {with_output({"scale_out"}, with_old_scale), taking_amax_of([](double) { return 0.0; })}},
                 {"history_not_rolled",
                  "the newest amax replaces the one before it, and the history does not move on",
                  {with_history_unrolled()}},
                 {"margin_ignored", "the margin is left out of the next scale", {with_option("margin", "0")}},
                 {"wrong_scale_rule",
                  "the scale follows another rule than the one asked for",
                  {with_option("scaling", "mx"), with_option("scaling", "mx_floor"), with_option("amax_from", "max"),
                   with_option("amax_from", "newest")}},
             });
}

}  // namespace normcheck
