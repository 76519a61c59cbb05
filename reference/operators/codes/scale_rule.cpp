#include "reference/operators/codes/scale_rule.h"

#include "support/input_error.h"

namespace normcheck {
namespace {

bool has_tensor_scale(const ScaleRule& rule) { return rule.groups.rows == 0 || rule.groups.is_nvfp4(); }
bool has_only_f32_scales(const ScaleRule& rule) { return !rule.groups.is_mx() && !rule.groups.is_nvfp4(); }

void as_transformer_engine(ScaleRule& rule, const Problem& /*problem*/) {
  if (!rule.groups.is_mx()) rule.zero_scale = rule.infinite_scale = 1;
}

// TransformerEngine's rule for a tensor, and for rows and groups that of vLLM's norms.
void by_default(ScaleRule& rule, const Problem& problem) {
  if (has_tensor_scale(rule)) return as_transformer_engine(rule, problem);
  if (has_only_f32_scales(rule)) rule.scale_floor = rule.codes->is_integer() ? 0x1p-23 : 1 / (512 * rule.limit);
}

void limit_as_on_rocm(ScaleRule& rule) {
  if (rule.codes->name == "e4m3fnuz" && !rule.clamps) std::tie(rule.limit, rule.clamps) = std::pair(224, true);
}

void as_vllm_fused(ScaleRule& rule, const Problem& problem) {
  limit_as_on_rocm(rule);
  by_default(rule, problem);
}

void as_vllm(ScaleRule& rule, const Problem& problem) {
  limit_as_on_rocm(rule);
  if (rule.groups.kind == Scaling::per_row && !rule.codes->is_integer()) by_default(rule, problem);
  if (rule.groups.kind == Scaling::per_group) rule.amax_floor = 1e-10;
  if (rule.groups.kind == Scaling::per_group && rule.power != PowerOfTwo::none) rule.scale_floor = 1e-10;
  if (rule.groups.kind == Scaling::per_block) rule.amax_floor = 1e-4;
}

void as_deepgemm(ScaleRule& rule, const Problem& /*problem*/) {
  if (!rule.groups.is_nvfp4()) rule.amax_floor = 1e-4;
  rule.may_clamp_non_finite = rule.power != PowerOfTwo::none;
}

void as_torchao(ScaleRule& rule, const Problem& /*problem*/) {
  if (has_only_f32_scales(rule)) rule.amax_floor = 1e-12;
  if (rule.groups.is_nvfp4()) rule.scale_floor = 0x1p-6;
  // Up to version 0.18 it reads the exponent's bits, by which infinity is 2^128. Later it gives NaN.
  rule.may_give_nan = rule.groups.is_mx();
  if (rule.groups.is_mx() && rule.power != PowerOfTwo::rceil) rule.amax_ceiling = 0x1p128;
}

void as_torchao_inference(ScaleRule& rule, const Problem& problem) {
  if (!has_only_f32_scales(rule)) return as_torchao(rule, problem);
  rule.narrow = &problem.dtype();
  if (rule.codes->name != "i8") return;
  if (!rule.clamps) rule.limit = 127.5;
  rule.scale_floor = 0x1p-23;
}

constexpr std::array kScalePresets = std::to_array<ScalePreset>({
    {"default", "normcheck", by_default},
    {"vllm", "vLLM's casts", as_vllm},
    {"deepgemm", "DeepGEMM", as_deepgemm},
    {"transformer_engine", "TransformerEngine", as_transformer_engine},
    {"torchao", "torchao's training and MX casts", as_torchao},
    {"plain", "the bare formula, with no floor", [](ScaleRule&, const Problem&) {}},
    {"vllm_fused", "vLLM's norms", as_vllm_fused},
    {"torchao_inference", "torchao's casts for inference", as_torchao_inference},
});

std::vector<std::string> power_names() { return {"none", "rceil", "floor", "ceil", "even"}; }

PowerOfTwo power_of(const Problem& problem, Scaling kind) {
  if (!problem.sets("power_of_two"))
    return kind == Scaling::mx ? PowerOfTwo::rceil : kind == Scaling::mx_floor ? PowerOfTwo::floor : PowerOfTwo::none;
  const std::vector<std::string> names = power_names();
  return static_cast<PowerOfTwo>(std::ranges::find(names, problem.text("power_of_two")) - names.begin());
}

double power_from(double value) { return value > binade(value) ? 2 * binade(value) : value; }

bool computes_scale(const Problem& problem) { return has_scaled_output(problem) && problem.sets("scaling"); }

Option part_of_rule(const Option& option, bool (*applies)(const Problem&) = computes_scale) {
  return option.for_tensors().needs("scale_rule").only_if(applies);
}

}  // namespace

ScaleRule::ScaleRule(const Problem& problem)
    : groups(problem),
      codes(&problem.type("y_type")),
      limit(problem.sets("code_limit") ? problem.number("code_limit") : codes->highest),
      clamps(problem.sets("code_limit")),
      power(power_of(problem, groups.kind)),
      takes_logarithm(problem.sets("power_of_two") || problem.sets("scale_rule")),
      is_reciprocal(problem.flag("reciprocal")),
      margin(static_cast<int>(problem.integer("margin"))),
      from_newest(problem.text("amax_from") == "newest") {
  require_named(kScalePresets, "scale rule", problem.text("scale_rule")).apply(*this, problem);
  // These three are ways to do one thing, so any of them takes the place of the preset's.
  if (problem.sets("amax_floor") || problem.sets("scale_floor") || problem.sets("zero_scale")) {
    amax_floor = problem.number("amax_floor");
    scale_floor = problem.number("scale_floor");
    zero_scale = problem.number("zero_scale");
  }
  if (problem.sets("amax_ceiling"))
    std::tie(amax_ceiling, infinite_scale) = std::pair(problem.number("amax_ceiling"), 0);
  if (problem.sets("infinite_scale")) infinite_scale = problem.number("infinite_scale");
  if (problem.flag("scale_in_dtype")) narrow = &problem.dtype();
  if (narrow != nullptr && narrow->bytes != 2) narrow = nullptr;
}

double ScaleRule::scale(double amax) const {
  amax = clamped(amax);
  if (groups.is_nvfp4()) return amax / (limit * format("e4m3").highest);
  double scale = amax / limit;
  if (power == PowerOfTwo::floor) scale = binade(amax) / binade(limit);
  if (power == PowerOfTwo::ceil) scale = power_from(amax) / binade(limit);
  if (power == PowerOfTwo::even) scale = binade(amax + std::ldexp(binade(amax), -codes->precision)) / binade(limit);
  scale = std::ldexp(std::max(scale, scale_floor), margin);
  if (power != PowerOfTwo::none) scale = power_from(scale);
  if (groups.is_mx()) return std::clamp(scale, 0x1p-127, 0x1p127);
  return narrow == nullptr ? scale : narrow->grid().round(scale);
}

double ScaleRule::amax_of(std::span<const double> history) const {
  return from_newest ? history.front() : *std::max_element(history.begin(), history.end());
}

std::span<const ScalePreset> scale_presets() { return kScalePresets; }

Option reciprocal_option() { return Option::flag("reciprocal", false).for_tensors().needs("scale_rule"); }

// A number that is 0 leaves the matter to the preset.
Options scale_rule_options() {
  const auto number = [](const char* name) { return Option::number(name, 0, 0, 1e38); };
  const auto has_preset = [](const Problem& problem) {
    return computes_scale(problem) || problem.type("y_type").name == "e4m3fnuz";
  };
  const auto has_one_level = [](const Problem& problem) {
    return computes_scale(problem) && !Grouping(problem).is_nvfp4();
  };
  const auto has_f32_scales = [](const Problem& problem) {
    return has_scaled_output(problem) && !Grouping(problem).is_mx();
  };
  return {part_of_rule(Option::choice("scale_rule", names_of(kScalePresets)), has_preset),
          part_of_rule(number("amax_floor")),
          part_of_rule(number("amax_ceiling")),
          part_of_rule(number("scale_floor")),
          part_of_rule(number("zero_scale")),
          part_of_rule(number("infinite_scale")),
          part_of_rule(Option::number("code_limit", 0, 0, 65536), has_scaled_output),
          part_of_rule(Option::choice("power_of_two", power_names()), has_one_level),
          part_of_rule(Option::flag("scale_in_dtype", false), has_one_level),
          reciprocal_option().only_if(has_f32_scales)};
}

std::vector<Settings> scale_rule_variations() {
  std::vector<Settings> mutations = {{}, {{"reciprocal", "true"}}, {{"scale_in_dtype", "true"}}};
  for (const std::string& power : power_names()) {
    if (power != "none") mutations.push_back({{"power_of_two", power}});
  }
  return mutations + std::vector<Settings>{{{"power_of_two", "rceil"}, {"reciprocal", "true"}}};
}

}  // namespace normcheck
