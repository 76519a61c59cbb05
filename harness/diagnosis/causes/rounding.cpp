// Faults of the last rounding, and of scales.
#include <fmt/format.h>

#include "harness/diagnosis/causes/table.h"
#include "reference/description/rounding.h"
#include "reference/operators/codes/scale_rule.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

// The output is round(format, value), counted in codes. That must not fall as the value rises.
Mutation rounding_by(const std::function<double(const Format&, double)>& round, bool saturates = true) {
  const auto change = [=](const CallTensors& call, PredictedRow& predicted) {
    const Format& format = *call.output.tensor->format;
    for (size_t i = 0; i < predicted.value.size(); ++i) {
      const double scale = call.scale(predicted.row, static_cast<int64_t>(i));
      if (scale == 0) continue;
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
  return !format.is_integer() && std::abs(format.grid().round(value)) < std::ldexp(1, format.min_exponent) ? 0 : value;
}

double wrapped(const Format& format, double value) {
  if (!format.is_integer() || !(std::abs(value) < 0x1p31)) return format.is_integer() ? kNaN : value;
  const double code = std::rint(value) - format.lowest;
  return code - 256 * std::floor(code / 256) + format.lowest;
}

// The kernel divides by other(scale).
Mutation dividing_by(const std::function<double(double)>& other) {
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

Mutations with_other_scale(const std::function<double(double)>& other) {
  Mutation dequantizing = with_input("scale", other);
  dequantizing.conditions.emplace_back([](const Problem& problem, auto) { return !has_scaled_output(problem); });
  return {dividing_by(other), dequantizing};
}

bool follows_amax(const Problem& /*problem*/, std::string_view output) {
  return output == "amax" || output == "history_out" || output.find("scale") != std::string_view::npos;
}

Mutation taking_amax_of(double (*change)(double)) {
  return {.before_amax =
              [=](const CallTensors&, int64_t, std::span<double> values) {
                std::transform(values.begin(), values.end(), values.begin(), change);
              },
          .conditions = {follows_amax}};
}

Mutations taking_amax_of_start() {
  Mutations mutations;
  for (const auto& count : short_counts()) {
    mutations.push_back({.before_amax = [=](const CallTensors&, int64_t, std::span<double> values) {
      std::ranges::fill(values.subspan(count.of(std::ssize(values))), 0);
    }});
    mutations.back().conditions = {follows_amax, count.loses_some_of(&Problem::cols)};
    // With nothing left of a row, it would fit any amax that is lost.
    for (int64_t& least = mutations.back().least_cols = 1; count.of(least) == 0;) least *= 2;
  }
  return mutations;
}

Mutation with_history_unrolled() {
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

// Each value of a packed row has its neighbour's place.
void with_nibbles_swapped(const CallTensors& call, PredictedRow& predicted) {
  for (size_t i = 1; call.output.tensor->format->packing == 2 && i < predicted.value.size(); i += 2) {
    for (auto* part : {&predicted.value, &predicted.error, &predicted.allowance}) std::swap((*part)[i - 1], (*part)[i]);
  }
  // The last value has gone to the unused half of its byte, so anything may stand in its place.
  if (call.output.tensor->unused != 0) predicted.error.back() = kNearOverflow;
}

Mutation reading_nibbles_swapped() {
  return {.input = [](const CallTensors& call, std::string_view name, int64_t, std::span<double> values) {
    if (name != "x" || call.problem.dtype().packing == 1) return;
    for (size_t i = 1; i < values.size(); i += 2) std::swap(values[i - 1], values[i]);
    if (values.size() % 2 == 1) values.back() = 0;
  }};
}

bool has_groups(const Problem& problem, std::string_view /*output*/) {
  return problem.has("group_size") && problem.has("scaling") && Grouping(problem).cols != 0;
}

void amax_of_first_rows(const CallTensors& call, int64_t row, std::span<double> values) {
  if (row % Grouping(call.problem).rows != 0) std::ranges::fill(values, 0);
}

void reading_scales_by_columns(const CallTensors& call, std::string_view name, int64_t row, std::span<double> values) {
  if (name != "scale") return;
  const Stored& scales = *find_named(call.tensors, name);
  const int64_t cols = scales.tensor->cols;
  for (int64_t col = 0; col < cols; ++col) {
    const int64_t index = col * scales.tensor->rows + row;
    scales.load(index / cols, index % cols, values.subspan(col, 1));
  }
}

// Each group's amax goes to the largest code, whatever its scale was rounded to.
void by_unrounded_scale(const CallTensors& call, PredictedRow& predicted) {
  const Tensor& y = *call.output.tensor;
  if (!y.coding || y.coding->block == 0 || y.coding->block_rows != 1) return;
  for (int64_t start = 0; start < y.width(); start += y.coding->block) {
    const int64_t end = std::min(start + y.coding->block, y.width());
    double amax = 0;
    double doubt = 0;
    for (int64_t i = start; i < end; ++i) {
      amax = std::max(amax, std::abs(predicted.value[i]));
      doubt = std::max(doubt, predicted.error[i] + predicted.allowance[i]);
    }
    const double factor = call.scale(predicted.row, start) * y.format->highest / amax;
    for (int64_t i = start; i < end && amax > 0; ++i) {
      predicted.value[i] *= factor;
      predicted.error[i] = 2 * doubt * factor + 0x1p-22 * std::abs(predicted.value[i]);
    }
  }
}

void with_any_partial_scale(const CallTensors& call, PredictedRow& predicted) {
  const int64_t across = call.output.tensor->cols;
  if (call.problem.cols() % Grouping(call.problem).cols == 0 || across == 1) return;
  for (int64_t i = across - 1; i < std::ssize(predicted.value); i += across) {
    predicted.value[i] = 0;
    predicted.error[i] = kNearOverflow;
  }
}

Causes group_causes() {
  return only_if(has_groups, Causes{
                                 {"block_scaled_by_first_row",
                                  "the scale of a block is taken from its first row alone",
                                  {{.before_amax = amax_of_first_rows}}},
                                 {"scales_transposed",
                                  "the scales are read column by column, not row by row",
                                  {{.input = reading_scales_by_columns}}},
                                 {"scale_code_unrounded",
                                  "the values are divided by the scale as it was before it was rounded",
                                  {with_output({"y"}, by_unrounded_scale)}},
                                 {"partial_group_skipped",
                                  "only the scale of the partial group at the end of a row is wrong",
                                  {with_output({"scale"}, with_any_partial_scale)},
                                  true},
                             });
}

// A rule shows in the scales, and in the codes only by its limit.
bool shows_scale_rule(const Problem& problem, std::string_view output) {
  return problem.has("scale_rule") && has_scaled_output(problem) &&
         (output.find("scale") != std::string_view::npos ||
          (output == "y" && problem.type("y_type").name == "e4m3fnuz"));
}

Causes scale_rule_causes() {
  Causes table;
  for (const ScalePreset& preset : scale_presets().subspan(1)) {
    Mutations mutations;
    for (Settings options : scale_rule_variations()) {
      options["scale_rule"] = preset.name;
      mutations.push_back({.options = options});
    }
    table.push_back({fmt::format("rule_of_{}", preset.name),
                     fmt::format("the scale follows the rule of {} (scale_rule={})", preset.whose, preset.name),
                     mutations});
  }
  return only_if(shows_scale_rule, table);
}

}  // namespace

Causes rounding_causes() {
  const auto through = [](const Format& type) {
    return rounding_by([grid = type.grid()](const Format&, double value) { return grid.round(value); });
  };
  const auto narrow = [](const char* type) {
    return with_other_scale([grid = format(type).grid()](double scale) { return grid.round(scale); });
  };
  return only_if([](const Problem&, std::string_view output) { return output != "mean" && output != "rstd"; },
                 Causes{
                     {"truncating_cast",
                      "the result is cut off towards zero or rounded down, not rounded to the nearest",
                      {rounding_by(truncated), rounding_by(on_grid<std::floor>)}},
                     {"ties_away", "ties are rounded away from zero, not to even", {rounding_by(on_grid<std::round>)}},
                     {"subnormals_flushed", "results below the least normal value become zero", {rounding_by(flushed)}},
                     {"double_rounding", "the result is rounded to another type on its way to its own",
                      in_16_bits(through) + Mutations{through(format("f32"))}},
                 }) +
         only_if(has_codes,
                 Causes{
                     {"clamp_at_448",
                      "values are clamped at 448, which is the limit of e4m3 alone",
                      {rounding_by([](const Format&, double value) { return std::clamp(value, -448.0, 448.0); })}},
                     {"no_saturation",
                      "values beyond the range overflow or wrap, and are not clamped",
                      {rounding_by(wrapped, false)}},
                     {"zero_point_ignored",
                      "the zero point is not added",
                      {with_output({"y"}, without_zero_point), with_option("x_zero", "0")}},
                     {"nibbles_swapped",
                      "the first of two packed codes is in the high half of its byte, not in the low one",
                      {with_output({"y"}, with_nibbles_swapped), reading_nibbles_swapped()}},
                     {"scale_inverted", "the scale multiplies where it should divide, or the other way round",
                      with_other_scale([](double scale) { return 1 / scale; }) +
                          Mutations{with_option("reciprocal", "true")}},
                     {"narrow_scale", "the scale is kept in 16 bits", narrow("bf16") + narrow("f16")},
                     {"amax_of_positives",
                      "amax is taken without the absolute value",
                      {taking_amax_of([](double value) { return std::max(value, 0.0); })}},
                     {"amax_without_tail", "the end of a row is left out of its amax", taking_amax_of_start()},
                     {"stale_scale",
                      "the next scale does not take this step's amax into account",
                      {with_output({"scale_out"}, with_old_scale), taking_amax_of([](double) { return 0.0; })}},
                     {"history_not_rolled",
                      "the newest amax replaces the one before it, and the history does not move on",
                      {with_history_unrolled()}},
                     {"margin_ignored", "the margin is left out of the next scale", {with_option("margin", "0")}},
                     {"wrong_scale_rule",
                      "the scale follows another rule than the one asked for",
                      {with_option("scaling", "mx"), with_option("scaling", "mx_floor"),
                       with_option("amax_from", "max"), with_option("amax_from", "newest"),
                       with_option("power_of_two", "rceil"), with_option("power_of_two", "floor"),
                       with_option("power_of_two", "ceil"), with_option("power_of_two", "even")}},
                 }) +
         group_causes() + scale_rule_causes();
}

}  // namespace normcheck
