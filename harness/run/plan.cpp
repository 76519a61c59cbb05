#include "harness/run/plan.h"

#include <set>
#include <unordered_map>

#include "harness/cases/fitter.h"

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

struct Entrant {
  const KernelInfo* kernel;
  Fitter fitter;
  std::set<std::string_view> dtypes;  // of the cases that it has met
};

class Planner {
 public:
  Job& job_for(const Case& subject) {
    const auto [place, is_new] = places_.try_emplace(subject.id(), cases.size());
    if (is_new) {
      cases.push_back(subject);
      jobs.emplace_back();
    }
    return jobs[place->second];
  }

  void add(const Case& subject, const Entrant& entrant, bool timed) {
    Job& job = job_for(subject);
    job.timed = job.timed || timed;
    if (contains(job.kernels, entrant.kernel)) return;
    job.kernels.push_back(entrant.kernel);
    job.objections.push_back(entrant.fitter.objection(subject));
  }

  std::vector<Case> cases;
  std::vector<Job> jobs;  // one for each

 private:
  std::unordered_map<std::string, size_t> places_;
};

std::map<const Operator*, std::vector<Entrant>> entrants_of(const std::vector<Backend>& backends) {
  std::map<const Operator*, std::vector<Entrant>> entrants;
  for (const Backend& backend : backends) {
    for (const KernelInfo& kernel : backend.kernels) {
      const Operator& op = find_operator(kernel.op);
      entrants[&op].push_back(
          {&kernel, at(kernel.name, [&] { return Fitter(op, kernel.declared, share_inputs(kernel.weights)); })});
    }
  }
  return entrants;
}

}  // namespace

std::vector<Job> plan_jobs(std::vector<Case>& cases, const std::vector<Backend>& backends, size_t timed, bool edges) {
  auto entrants = entrants_of(backends);
  Planner planner;
  for (size_t i = 0; i < cases.size(); ++i) {
    const Case& subject = cases[i];
    std::vector<Entrant>& of_op = entrants[&subject.problem().op()];
    if (of_op.empty()) planner.job_for(subject);
    for (Entrant& entrant : of_op) {
      planner.add(entrant.fitter.is_idle() ? subject : entrant.fitter.fit(subject), entrant, i < timed);
      if (!edges || !entrant.dtypes.insert(subject.problem().dtype().name).second) continue;
      for (const Case& edge : entrant.fitter.edges(subject.problem().dtype().name)) planner.add(edge, entrant, false);
    }
  }
  cases = std::move(planner.cases);
  for (size_t i = 0; i < cases.size(); ++i) planner.jobs[i].subject = &cases[i];
  std::erase_if(planner.jobs, [](const Job& job) { return job.kernels.empty(); });
  return std::move(planner.jobs);
}

}  // namespace normcheck
