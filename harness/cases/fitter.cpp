#include "harness/cases/fitter.h"

#include "support/input_error.h"

namespace normcheck {

Fitter::Fitter(const Operator& op, Declaration declared, SharedInputs weights)
    : op_(op), declared_(std::move(declared)), weights_(std::move(weights)) {
  for (const Dimension& dimension : op.dimensions) {
    if (!declared_.domain.nearest(dimension.name, 1)) reject("where: no shape meets {}", declared_.text.where);
  }
}

// Where the other dimensions grow, the first one shrinks, so that the case does not get large.
Problem Fitter::resized(const Problem& problem) const {
  constexpr int64_t kCheap = 1 << 18;  // elements
  Shape sizes = problem.sizes();
  int64_t room = std::max(problem.rows() * problem.cols(), kCheap);
  for (size_t i = sizes.size(); i-- > 0;) {
    sizes[i] = declared_.domain.nearest(op_.dimensions[i].name, i == 0 ? std::min(sizes[i], room) : sizes[i]).value();
    room = std::max<int64_t>(room / std::max<int64_t>(sizes[i], 1), 1);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Dimension& dimension = op_.dimensions[i];
    if (declared_.built_in.contains(dimension.divisor))
      sizes[i] = dimension.under(op_.options, declared_.built_in).next_from(sizes[i]);
  }
  return sizes == problem.sizes() ? problem : problem.resized(sizes, declared_.built_in);
}

Case Fitter::fit(const Case& test_case) const {
  try {
    Case fitted(resized(test_case.problem()).with(declared_.built_in), test_case.inputs(), test_case.seed(),
                test_case.saved() ? test_case.saved() : weights_);
    return skip_reason(fitted).empty() ? fitted : test_case;
  } catch (const InputError&) {
    return test_case;  // its options do not go with those built in, or its saved inputs with the domain
  }
}

std::string Fitter::skip_reason(const Case& test_case) const {
  const Problem& problem = test_case.problem();
  if (const auto missing = declared_.missing_features(problem); !missing.empty()) return undeclared(missing.front());
  if (is_idle()) return "";
  if (weights_ && test_case.saved() && test_case.saved()->hash != weights_->hash) return "has weights of its own";
  constexpr const char* kOutside = "outside its domain";
  if (!declared_.domain.holds(test_case) || (weights_ && !test_case.saved())) return kOutside;
  try {
    return problem.with(declared_.built_in).settings() == problem.settings() ? "" : kOutside;
  } catch (const InputError&) {
    return kOutside;
  }
}

std::vector<Case> Fitter::edges(std::string_view dtype) const {
  constexpr int64_t kReach = 1 << 24;
  std::vector<Case> cases;
  for (size_t i = op_.dimensions.size(); i-- > 0;) {
    const std::optional<int64_t> most = declared_.domain.most(op_.dimensions[i].name);
    if (!most || *most > kReach || *most < 1 || *most >= op_.dimensions[i].most) continue;
    Shape sizes(op_.dimensions.size(), 8);
    sizes.front() = 2;
    sizes[i] = *most;
    try {
      Case edge = fit({Problem::example(op_, dtype).resized(sizes), InputKind::parse("spike_last=30"), 1});
      if (skip_reason(edge).empty()) cases.push_back(std::move(edge));
    } catch (const InputError&) {
      continue;  // a formula cannot have these sizes together
    }
  }
  return cases + shapes_and_layouts(dtype) + views(dtype);
}

// The stock suites have few of these, since few kernels take them.
std::vector<Case> Fitter::shapes_and_layouts(std::string_view dtype) const {
  if (!op_.takes_any_rank || !declared_.keeps_rank(op_)) return {};
  const Problem plain = fit({Problem::example(op_, dtype).resized({3, 40}), InputKind(), 1}).problem();
  std::vector<Case> cases;
  for (const Shape& rows : {Shape{}, Shape{3}, Shape{2, 3}, Shape{2, 3, 4}}) {
    for (const char* layout : {"rows", "transposed", "stepped"}) {
      const Problem problem(op_, dtype, rows + Shape{plain.cols()}, plain.settings());
      Case test_case(problem.with({{"layout", layout}}), InputKind::parse("offset=3"), 1, weights_);
      if (skip_reason(test_case).empty()) cases.push_back(std::move(test_case));
    }
  }
  return cases;
}

// A slice has two rows, so that a kernel that gives its output the pitch of its input stays within the allocation.
std::vector<Case> Fitter::views(std::string_view dtype) const {
  if (!contains(declared_.supports, kViews)) return {};
  std::vector<Case> cases;
  const auto add = [&](int64_t rows, const Settings& settings, bool is_batched = false) {
    Shape sizes(op_.dimensions.size(), 3);
    sizes.front() = rows;
    sizes.back() = 64;
    try {
      Problem problem = fit({Problem::example(op_, dtype).resized(sizes), InputKind(), 1}).problem().with(settings);
      if (is_batched) problem = {op_, dtype, Shape{2} + problem.shape(), problem.settings()};
      Case test_case(problem, InputKind::parse("offset=3"), 1, weights_);
      if (skip_reason(test_case).empty()) cases.push_back(std::move(test_case));
    } catch (const InputError&) {
      return;  // a formula cannot have these sizes together
    }
  };
  add(5, {{"view", "transposed"}});
  add(2, {{"view", "sliced"}});
  for (const char* view : {"whole", "sliced"}) {
    if (op_.takes_any_rank) add(3, {{"view", view}}, true);
  }
  if (op_.forward.empty()) return cases;
  add(5, {{"view", "broadcast"}});
  // The incoming gradient of a reduced loss is a scalar, which has no strides.
  const Option* reduction = find_named(op_.options, "reduction");
  if (reduction != nullptr && reduction->fallback != "none" && contains(reduction->choices, "none"))
    add(5, {{"view", "broadcast"}, {"reduction", "none"}});
  return cases;
}

}  // namespace normcheck
