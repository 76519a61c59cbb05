#include "reference/operators/codes/scaling.h"

#include "reference/operators/codes/scale_rule.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

template <Scaling... kKinds>
bool scales_by(const Problem& problem) {
  return problem.has("scaling") && ((scaling_of(problem) == kKinds) || ...);
}

Option group_size_option() {
  return Option::integer("group_size", 128, 1, 1 << 20)
      .needs("group_size")
      .only_if(scales_by<Scaling::per_group, Scaling::per_block>);
}

Option scale_option() { return Option::number("scale", 1, 1e-30, 1e30).for_tensors(); }

// The history and the scale that `step` earlier steps would have left.
Tensors delayed_tensors(const Problem& problem) {
  const Format& f32 = format("f32");
  const int64_t length = problem.integer("history_length");
  const Fill past = [steps = std::min(problem.integer("step"), length)](Draw& draw, std::span<double> history) {
    fill_uniform(1, 8)(draw, history);
    std::fill(history.begin() + steps, history.end(), 0);
  };
  const Fill scale = [rule = ScaleRule(problem)](Draw& draw, std::span<double> row) {
    const double amax = rule.amax_of(draw.input("history"));
    row[0] = amax > 0 ? rule.as_stored(rule.scale(amax)) : 1;
  };
  return {Tensor::shared("history", f32, length).input(past), scale_tensor(problem, 0).input(scale),
          Tensor::shared("amax", f32).output(), Tensor::shared("history_out", f32, length).output(),
          Tensor::shared("scale_out", f32).output()};
}

// The scales of the groups are codes in their turn, whose scale is global_scale.
Tensors nvfp4_tensors(const Problem& problem, const ScaleRule& rule, const Tensor& scale) {
  const Coding coding{.scale = "global_scale",
                      .is_reciprocal = rule.is_reciprocal,
                      .lowest = scale.format->grid().saturating().round(rule.scale_floor)};
  return {scale.output(coding), rule.groups.kind == Scaling::nvfp4
                                    ? Tensor::shared("global_scale", format("f32")).output()
                                    : given_scale_tensor("global_scale", problem)};
}

Coding coding_of_y(const Problem& problem, const ScaleRule& rule) {
  Coding coding{.scale = "scale",
                .block = rule.groups.cols,
                .block_rows = rule.groups.rows,
                .zero = problem.has("y_zero") ? problem.number("y_zero") : 0,
                .saturates = !problem.has("saturate") || problem.flag("saturate"),
                .is_reciprocal = rule.is_reciprocal && !rule.groups.is_nvfp4()};
  if (rule.clamps && coding.saturates) {
    Grid unlimited = rule.codes->grid();
    std::tie(unlimited.lowest, unlimited.highest) = std::pair(-0x1p30, 0x1p30);
    coding.highest = unlimited.round(rule.limit);
    coding.lowest = -coding.highest;
  }
  return coding;
}

}  // namespace

Grouping::Grouping(const Problem& problem) : kind(scaling_of(problem)) {
  if (kind < Scaling::per_row) return;
  cols = is_mx() ? 32 : is_nvfp4() ? 16 : kind == Scaling::per_row ? 0 : problem.integer("group_size");
  rows = kind == Scaling::per_block ? cols : 1;
}

Option y_type_option(const std::vector<std::string>& floats) {
  return Option::type("y_type", floats + std::vector<std::string>{"e4m3", "e5m2", "i8"})
      .on_request({"e4m3fnuz", "e5m2fnuz"})
      .on_request(fp4_types())
      .of({"y"})
      .needs("mixed_types");
}

Options scaling_options() {
  constexpr auto kDelayed = scales_by<Scaling::delayed>;
  const auto takes_scale = [](const Problem& problem) {
    return has_scaled_output(problem) && scales_by<Scaling::given, Scaling::nvfp4_given>(problem);
  };
  return Options{Option::choice("scaling", {"given", "delayed", "current", "per_row", "mx", "mx_floor"})
                     .on_request({"per_group", "per_block", "nvfp4", "nvfp4_given"})
                     .needs("scaling")
                     .only_if(has_scaled_output),
                 scale_option().only_if(takes_scale),
                 group_size_option(),
                 Option::integer("history_length", 16, 1, 65536).for_tensors().only_if(kDelayed),
                 Option::integer("step", 3, 0, 1e9).for_tensors().only_if(kDelayed),
                 Option::integer("margin", 0, 0, 16).only_if(kDelayed),
                 Option::choice("amax_from", {"max", "newest"}).only_if(kDelayed)} +
         scale_rule_options();
}

Options given_scaling_options() {
  const auto has_f32_scales = [](const Problem& problem) { return !Grouping(problem).is_mx(); };
  return {Option::choice("scaling", {"given", "per_row", "mx"})
              .on_request({"per_group", "per_block", "nvfp4"})
              .needs("scaling"),
          scale_option().only_if(scales_by<Scaling::given, Scaling::nvfp4>), group_size_option(),
          reciprocal_option().only_if(has_f32_scales)};
}

Scaling scaling_of(const Problem& problem) {
  constexpr std::array<std::string_view, 10> kNames = {"given",     "delayed", "current",     "per_row", "per_group",
                                                       "per_block", "nvfp4",   "nvfp4_given", "mx",      "mx_floor"};
  return static_cast<Scaling>(std::ranges::find(kNames, problem.text("scaling")) - kNames.begin());
}

bool has_scaled_output(const Problem& problem) { return problem.has("scaling") && problem.type("y_type").bytes == 1; }

bool scales_by_all_rows(const Problem& problem) {
  return scales_by<Scaling::current, Scaling::per_block, Scaling::nvfp4>(problem);
}

Tensor scale_tensor(const Problem& problem, int64_t width) {
  const Grouping groups(problem);
  const Format& type = format(groups.is_mx() ? "e8m0" : groups.is_nvfp4() ? "e4m3" : "f32");
  if (groups.rows == 0) return Tensor::shared("scale", type);
  const int64_t across = groups.cols == 0 ? 0 : (width + groups.cols - 1) / groups.cols;
  if (groups.kind != Scaling::per_block) return Tensor::per_row("scale", type, problem, across);
  Tensor blocks = Tensor::shared("scale", type, across, 1);
  blocks.shape[0] = blocks.rows = (problem.rows() + groups.rows - 1) / groups.rows;
  return blocks;
}

Tensor given_scale_tensor(const std::string& name, const Problem& problem) {
  const double scale = problem.number("scale");
  return Tensor::shared(name, format("f32")).input(fill_constant(problem.flag("reciprocal") ? 1 / scale : scale));
}

void check_zero_points(const Problem& problem) {
  const Format& codes = has_scaled_output(problem) ? problem.type("y_type") : problem.dtype();
  for (const char* option : {"x_zero", "y_zero"}) {
    const double zero = problem.has(option) ? problem.number(option) : 0;
    if (zero < codes.lowest || zero > codes.highest) reject("{}={} is no code of {}", option, zero, codes.name);
  }
}

Tensors scaled_output_tensors(const Problem& problem, int64_t width) {
  const ScaleRule rule(problem);
  const Tensor scale = scale_tensor(problem, width);
  const Tensors y = {Tensor::matrix("y", *rule.codes, problem, problem.op().takes_any_rank ? 0 : width)
                         .output(coding_of_y(problem, rule))
                         .main()};
  const Tensor amax = Tensor::shared("amax", format("f32")).optional_output("amax");
  switch (rule.groups.kind) {
    case Scaling::given: return y + Tensors{given_scale_tensor("scale", problem), amax};
    case Scaling::delayed: return y + delayed_tensors(problem);
    case Scaling::current: return y + Tensors{scale.output(), amax};
    case Scaling::nvfp4:
    case Scaling::nvfp4_given: return y + nvfp4_tensors(problem, rule, scale);
    default: return y + Tensors{scale.output()};
  }
}

}  // namespace normcheck
