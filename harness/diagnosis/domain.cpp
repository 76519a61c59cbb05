#include "harness/diagnosis/domain.h"

#include <numeric>
#include <set>

#include "harness/cases/fitter.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

int64_t extent_of(const Case& test_case, size_t dimension) { return test_case.problem().sizes()[dimension]; }

// Bisects between a size that runs and one that crashes, and gives the last that runs.
int64_t last_that_runs(int64_t runs, int64_t crashes, size_t dimension, const Case& model, const KernelInfo& kernel,
                       Prober& prober) {
  const Problem& problem = model.problem();
  const Fitter fitter(problem.op(), kernel.declared, share_inputs(kernel.weights));
  for (int64_t limit = crashes; std::abs(limit - runs) > 1;) {
    const int64_t middle = std::midpoint(runs, limit);
    Shape sizes = problem.sizes();
    sizes.front() = 1;
    sizes[dimension] = middle;
    const Case probe =
        fitter.fit({Problem::example(problem.op(), problem.dtype().name).resized(sizes), InputKind(), 1});
    const std::vector<Result> results = prober.judge(kernel, probe);
    const auto ran = [](const Result& one) { return !one.digest.empty(); };
    (std::any_of(results.begin(), results.end(), ran) ? runs : limit) = middle;
  }
  return runs;
}

// Takes out the crashes that are outside, and gives the size of the one that is nearest to `from`.
std::optional<int64_t> exclude(std::vector<const Result*>& crashes, size_t dimension, int64_t from,
                               const std::function<bool(int64_t)>& is_outside) {
  std::optional<int64_t> nearest;
  std::erase_if(crashes, [&](const Result* crash) {
    const int64_t size = extent_of(*crash->test_case, dimension);
    if (is_outside(size) && (!nearest || std::abs(size - from) < std::abs(*nearest - from))) nearest = size;
    return is_outside(size);
  });
  return nearest;
}

std::set<int64_t> sizes_that_ran(const std::map<const Case*, Verdict>& tried, size_t dimension) {
  std::set<int64_t> ran;
  for (const auto& [test_case, verdict] : tried) {
    if (verdict <= Verdict::fail) ran.insert(extent_of(*test_case, dimension));
  }
  return ran;
}

}  // namespace

std::string domain_without_crashes(const std::vector<const Result*>& crashes,
                                   const std::map<const Case*, Verdict>& tried, const KernelInfo& kernel,
                                   Prober& prober) {
  std::vector<const Result*> left = crashes;
  std::vector<std::string> parts;
  const std::vector<Dimension>& dimensions = find_operator(kernel.op).dimensions;
  for (size_t dimension = dimensions.size(); dimension-- > 0;) {
    const std::set<int64_t> ran = sizes_that_ran(tried, dimension);
    if (ran.empty()) return "";
    const std::string_view field = dimensions[dimension].name;
    const int64_t step = std::accumulate(ran.begin(), ran.end(), int64_t{0}, std::gcd<int64_t, int64_t>);
    if (ran.size() > 2 && exclude(left, dimension, 0, [&](int64_t size) { return size % step != 0; })) {
      parts.push_back(fmt::format("{}%{}==0", field, step));
    }
    KernelInfo limited = kernel;
    limited.declare({.where = join(parts, ",")});
    const auto add_limit = [&](int64_t edge, std::string_view relation, const std::function<bool(int64_t)>& is_beyond) {
      const std::optional<int64_t> beyond = exclude(left, dimension, edge, is_beyond);
      if (!beyond) return;
      parts.push_back(
          fmt::format("{}{}{}", field, relation,
                      last_that_runs(edge, *beyond, dimension, *crashes.front()->test_case, limited, prober)));
    };
    add_limit(*ran.rbegin(), "<=", [&](int64_t size) { return size > *ran.rbegin(); });
    add_limit(*ran.begin(), ">=", [&](int64_t size) { return size < *ran.begin(); });
  }
  return left.empty() ? join(parts, ",") : "";
}

}  // namespace normcheck
