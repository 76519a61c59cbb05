#include <cmath>

#include "harness/results/history/trend.h"
#include "support/input_error.h"
#include "support/terminal.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string short_commit(const Night& night) {
  return night.commit.substr(0, std::min<size_t>(night.commit.find('-'), 12));
}

}  // namespace

bool History::can_tell() const {
  return std::ranges::any_of(
      series, [&](const Series& one) { return one.nights.size() > 1 && one.nights.back() + 1 == nights.size(); });
}

bool History::is_worse() const { return std::ranges::any_of(shifts, &Shift::is_worse); }

std::string History::conclusion() const {
  if (!can_tell()) return "NOTHING WAS COMPARED: no earlier night has the cases of the last";
  std::vector<std::string> reasons;
  for (const Shift& shift : shifts) {
    const char* kind = shift.gives_back ? "a gain given back" : shift.is_drift ? "a drift" : "a step";
    if (shift.is_worse)
      add_once(reasons, fmt::format("{} in {}", kind, series[shift.series].measure.is_time() ? "time" : "error"));
  }
  return reasons.empty() ? "NO WORSE than at its best" : "WORSE than at its best: " + join(reasons, "; ");
}

std::string History::heading_of(const Shift& shift) const {
  const Measure& of = series[shift.series].measure;
  return fmt::format("{} {} {}, {}{}", of.impl, of.op, of.dtype, of.is_time() ? "time" : "error of " + of.output,
                     of.part.empty() ? "" : " at " + of.part);
}

std::string History::title_of(size_t night) const {
  const Night& one = nights[night];
  return fmt::format("{}{}", one.commit.empty() ? one.name : short_commit(one),
                     one.finished.empty() ? "" : " (" + one.finished.substr(0, one.finished.find('T')) + ")");
}

std::string History::describe(const Shift& shift) const {
  std::string text = fmt::format("a {} {} by a factor of {:.3g}, between {} and {}", shift.is_drift ? "drift" : "step",
                                 shift.factor > 1 ? "up" : "down", std::max(shift.factor, 1 / shift.factor),
                                 title_of(shift.from), title_of(shift.to));
  if (shift.is_drift)
    text += fmt::format(", or {:+.1f}% a night",
                        100 * std::pow(shift.factor, 1 / static_cast<double>(shift.to - shift.from)) - 100);
  if (shift.gives_back) text += "; the gain of " + title_of(*shift.gives_back) + " is given back";
  if (!nights[shift.to].commit.empty() && short_commit(nights[shift.from]) == short_commit(nights[shift.to]))
    text += "; the commit is the same, so look to the machine, the compiler or a library";
  return shift.excuse.empty() ? text : fmt::format("{}; it does not count, since {}", text, shift.excuse);
}

std::string History::bisect_command(const Shift& shift) const {
  const Night& night = nights[shift.to];
  const std::string good = short_commit(nights[shift.from]);
  const std::string bad = short_commit(night);
  if (shift.factor < 1 || good.empty() || bad.empty() || good == bad) return "";
  const Measure& of = series[shift.series].measure;
  // Its errors are those of all its suites, and its times those of the first.
  const Night& knows = night.suites.empty() ? nights.back() : night;
  std::vector<std::string> cases;
  for (const std::string& suite : knows.suites) {
    if (cases.empty() || !of.is_time()) cases.push_back((cases.empty() ? "" : "--judge ") + shell_quoted(suite));
  }
  cases.push_back(fmt::format("--op {} --dtype {}", shell_quoted(of.op), shell_quoted(of.dtype)));
  if (of.is_time() && !of.part.empty()) cases = {shell_quoted(of.part)};
  const auto failures_in = [&, &one = series[shift.series]](size_t index) {
    return one.measurements[std::ranges::find(one.nights, index) - one.nights.begin()].failures;
  };
  const char* symptom = of.is_time()                                      ? "speed"
                        : failures_in(shift.to) > failures_in(shift.from) ? "fail"
                                                                          : "accuracy --slight";
  const std::string flags = night.flags.contains(of.impl) ? night.flags.at(of.impl) : "--impl " + shell_quoted(of.impl);
  if (flags.empty()) return "";  // a watched model
  const std::string build =
      night.build.empty() && flags.find(".so") != std::string::npos ? "YOUR BUILD COMMAND" : night.build;
  return fmt::format("normcheck bisect {} --for {} --good {} --bad {}{} {}", join(cases, " "), symptom,
                     shell_quoted(good), shell_quoted(bad), build.empty() ? "" : " --build " + shell_quoted(build),
                     flags);
}

std::string History::text() const {
  std::string text = fmt::format("{}, from {} to {}.\n", counted(std::ssize(nights), "night"), title_of(0),
                                 title_of(nights.size() - 1));
  for (const std::string& reason : damaged) text += fmt::format("WARN  passed over {}\n", reason);
  for (const Shift& shift : shifts) {
    const char* mark = shift.is_worse ? "WORSE " : shift.factor < 1 ? "better" : "noted ";
    text += fmt::format("\n{} {}\n  {}\n", mark, heading_of(shift), describe(shift));
    if (const std::string command = bisect_command(shift); !command.empty()) text += fmt::format("  {}\n", command);
  }
  return fmt::format("{}\n{}\n", text, conclusion());
}

}  // namespace normcheck
