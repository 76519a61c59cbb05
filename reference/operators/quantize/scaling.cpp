#include "reference/operators/quantize/scaling.h"

namespace normcheck {
namespace {

std::vector<std::string> scaling_names() { return {"given", "delayed", "current", "per_row", "mx", "mx_floor"}; }

template <Scaling kKind>
bool scales_by(const Problem& problem) {
  return has_scaled_output(problem) && scaling_of(problem) == kKind;
}

// The history and the scale that `step` earlier steps would have left.
Tensors delayed_tensors(const Problem& problem) {
  const Format& f32 = format("f32");
  const int64_t length = problem.integer("history_length");
  const Fill past = [steps = std::min(problem.integer("step"), length)](Draw& draw, std::span<double> history) {
    fill_uniform(1, 8)(draw, history);
    std::fill(history.begin() + steps, history.end(), 0);
  };
  const Fill scale = [rule = ScalingRule(problem)](Draw& draw, std::span<double> row) {
    const double amax = rule.amax_of(draw.input("history"));
    row[0] = amax > 0 ? rule.scale(amax) : 1;
  };
  return {Tensor::shared("history", f32, length).input(past), scale_tensor(problem).input(scale),
          Tensor::shared("amax", f32).output(), Tensor::shared("history_out", f32, length).output(),
          Tensor::shared("scale_out", f32).output()};
}

}  // namespace

Options scaling_options() {
  constexpr auto kDelayed = scales_by<Scaling::delayed>;
  return {Option::choice("scaling", scaling_names()).needs("scaling").only_if(has_scaled_output),
          Option::number("scale", 1, 1e-30, 1e30).for_tensors().only_if(scales_by<Scaling::given>),
          Option::integer("history_length", 16, 1, 65536).for_tensors().only_if(kDelayed),
          Option::integer("step", 3, 0, 1e9).for_tensors().only_if(kDelayed),
          Option::integer("margin", 0, 0, 16).only_if(kDelayed),
          Option::choice("amax_from", {"max", "newest"}).only_if(kDelayed)};
}

Scaling scaling_of(const Problem& problem) {
  static const std::vector<std::string> names = scaling_names();
  return static_cast<Scaling>(std::ranges::find(names, problem.text("scaling")) - names.begin());
}

bool has_scaled_output(const Problem& problem) { return problem.has("scaling") && problem.type("y_type").bytes == 1; }

bool scales_by_all_rows(const Problem& problem) { return scales_by<Scaling::current>(problem); }

Tensor scale_tensor(const Problem& problem) {
  const Scaling kind = scaling_of(problem);
  if (kind == Scaling::per_row) return Tensor::per_row("scale", format("f32"), problem);
  if (kind < Scaling::mx) return Tensor::shared("scale", format("f32"));
  return Tensor::per_row("scale", format("e8m0"), problem, (problem.cols() + kMxBlock - 1) / kMxBlock);
}

Tensors scaled_output_tensors(const Problem& problem) {
  const Scaling kind = scaling_of(problem);
  const Coding coding{.scale = "scale",
                      .block = kind >= Scaling::mx ? kMxBlock : 0,
                      .saturates = !problem.has("saturate") || problem.flag("saturate")};
  const Tensors y = {Tensor::matrix("y", problem.type("y_type"), problem).output(coding).main()};
  const Tensor scale = scale_tensor(problem);
  const Tensor amax = Tensor::shared("amax", format("f32"));
  switch (kind) {
    case Scaling::given:
      return y + Tensors{scale.input(fill_constant(problem.number("scale"))), amax.optional_output("amax")};
    case Scaling::delayed: return y + delayed_tensors(problem);
    case Scaling::current: return y + Tensors{scale.output(), amax.optional_output("amax")};
    default: return y + Tensors{scale.output()};
  }
}

ScalingRule::ScalingRule(const Problem& problem)
    : kind(scaling_of(problem)),
      codes(&problem.type("y_type")),
      margin(static_cast<int>(problem.integer("margin"))),
      from_newest(problem.text("amax_from") == "newest") {}

double ScalingRule::scale(double amax) const {
  const double most = codes->highest;
  if (kind == Scaling::per_row) return std::max(amax / most, codes->has_nan() ? 1 / (512 * most) : 0x1p-23);
  if (kind < Scaling::mx) return std::ldexp(amax / most, margin);
  const double below = binade(amax / most);
  const double power = kind == Scaling::mx_floor ? binade(amax) / binade(most) : (amax / most > below ? 2 : 1) * below;
  return std::clamp(power, 0x1p-127, 0x1p127);
}

double ScalingRule::amax_of(std::span<const double> history) const {
  return from_newest ? history.front() : *std::max_element(history.begin(), history.end());
}

}  // namespace normcheck
