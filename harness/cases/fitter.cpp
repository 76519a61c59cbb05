#include "harness/cases/fitter.h"

#include "support/input_error.h"

namespace normcheck {

Fitter::Fitter(const Operator& op, Declaration declared, SharedInputs weights)
    : op_(op),
      declared_(std::move(declared)),
      weights_(std::move(weights)),
      built_in_(declared_.built_in(op)),
      domain_(declared_.where, op) {
  if (!domain_.nearest("rows", 1) || !domain_.nearest("cols", 1)) reject("where: no shape meets {}", declared_.where);
}

Problem Fitter::with_built_in(const Problem& problem) const {
  Settings settings = built_in_;
  settings.insert(problem.settings().begin(), problem.settings().end());
  return {op_, problem.dtype().name, problem.shape(), settings};
}

Problem Fitter::resized(const Problem& problem) const {
  constexpr int64_t kCheap = 1 << 18;  // elements
  const int64_t cols = domain_.nearest("cols", problem.cols()).value();
  const int64_t most_rows = std::max<int64_t>(std::max(problem.rows() * problem.cols(), kCheap) / cols, 1);
  const int64_t rows = domain_.nearest("rows", std::min(problem.rows(), most_rows)).value();
  if (rows == problem.rows() && cols == problem.cols()) return problem;
  Settings settings = problem.settings();
  settings.erase("dims");
  return {op_, problem.dtype().name, {rows, cols}, settings};
}

Case Fitter::fit(const Case& subject) const {
  try {
    Case fitted(with_built_in(resized(subject.problem())), subject.inputs(), subject.seed(),
                subject.saved() ? subject.saved() : weights_);
    return objection(fitted).empty() ? fitted : subject;
  } catch (const InputError&) {
    return subject;  // its options do not go with those built in, or its saved inputs with the domain
  }
}

std::string Fitter::objection(const Case& subject) const {
  const Problem& problem = subject.problem();
  if (const std::string feature = declared_.missing_feature(problem); !feature.empty() || is_idle())
    return undeclared(feature);
  if (weights_ && subject.saved() && subject.saved()->hash != weights_->hash) return "has weights of its own";
  constexpr const char* kOutside = "outside its domain";
  if (!domain_.holds(subject) || (weights_ && !subject.saved())) return kOutside;
  try {
    return with_built_in(problem).settings() == problem.settings() ? "" : kOutside;
  } catch (const InputError&) {
    return kOutside;
  }
}

std::vector<Case> Fitter::edges(std::string_view dtype) const {
  constexpr int64_t kReach = 1 << 24;
  std::vector<Case> cases;
  for (const bool widest : {true, false}) {
    const std::optional<int64_t> most = domain_.most(widest ? "cols" : "rows");
    if (!most || *most > kReach || *most < 1) continue;
    const Problem problem(op_, dtype, widest ? Shape{2, *most} : Shape{*most, 8}, {});
    Case edge = fit({problem, InputKind::parse("spike_last=30"), 1});
    if (objection(edge).empty()) cases.push_back(std::move(edge));
  }
  return cases;
}

}  // namespace normcheck
