#include "harness/run/plan.h"

#include <set>
#include <unordered_map>

#include "harness/cases/fitter.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace normcheck {
namespace {

struct FittedKernel {
  const KernelInfo* kernel;
  Fitter fitter;
  std::set<std::string_view> dtypes;  // of the cases that it has met
};

class Planner {
 public:
  Job& job_for(const Case& test_case) {
    const auto [place, is_new] = places_.try_emplace(test_case.id(), cases.size());
    if (is_new) {
      cases.push_back(test_case);
      jobs.emplace_back();
    }
    return jobs[place->second];
  }

  void add(const Case& test_case, const FittedKernel& fitted, bool timed) {
    Job& job = job_for(test_case);
    job.timed = job.timed || timed;
    if (contains(job.kernels, fitted.kernel)) return;
    job.kernels.push_back(fitted.kernel);
    job.skip_reasons.push_back(fitted.fitter.skip_reason(test_case));
  }

  std::vector<Case> cases;
  std::vector<Job> jobs;  // one for each

 private:
  std::unordered_map<std::string, size_t> places_;
};

std::map<const Operator*, std::vector<FittedKernel>> fitted_kernels_of(const std::vector<Backend>& backends) {
  std::map<const Operator*, std::vector<FittedKernel>> by_op;
  for (const Backend& backend : backends) {
    for (const KernelInfo& kernel : backend.kernels) {
      const Operator& op = find_operator(kernel.op);
      by_op[&op].push_back(
          {&kernel, at(kernel.name, [&] { return Fitter(op, kernel.declared, share_inputs(kernel.weights)); })});
    }
  }
  return by_op;
}

}  // namespace

std::vector<Job> plan_jobs(std::vector<Case>& cases, const std::vector<Backend>& backends, size_t timed, bool edges) {
  auto by_op = fitted_kernels_of(backends);
  Planner planner;
  for (size_t i = 0; i < cases.size(); ++i) {
    throw_if_interrupted();
    const Case& test_case = cases[i];
    std::vector<FittedKernel>& of_op = by_op[&test_case.problem().op()];
    if (of_op.empty()) planner.job_for(test_case);
    for (FittedKernel& fitted : of_op) {
      planner.add(fitted.fitter.is_idle() ? test_case : fitted.fitter.fit(test_case), fitted, i < timed);
      if (!edges || !fitted.dtypes.insert(test_case.problem().dtype().name).second) continue;
      for (const Case& edge : fitted.fitter.edges(test_case.problem().dtype().name)) planner.add(edge, fitted, false);
    }
  }
  cases = std::move(planner.cases);
  for (size_t i = 0; i < cases.size(); ++i) planner.jobs[i].test_case = &cases[i];
  std::erase_if(planner.jobs, [](const Job& job) { return job.kernels.empty(); });
  return std::move(planner.jobs);
}

}  // namespace normcheck
