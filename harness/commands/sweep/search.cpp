// Draws fresh cases in batches, and steers toward the highest scores. The batches follow from the seed and the results
// alone, so that the time only decides how many there are.
#include <chrono>

#include "harness/cases/fitter.h"
#include "harness/cases/suites/fresh_cases.h"
#include "harness/commands/sweep/sweep.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

// The kernels of one operator, in one dtype.
struct Target {
  struct Entrant {
    const KernelInfo* kernel;
    Fitter fitter;
    Cases examples;                                    // of the suite, that it takes
    std::multimap<double, Case, std::greater<>> best;  // by score
    int failures = 0;
  };

  std::vector<Entrant> entrants;
  Cases examples;
  std::optional<FreshCases> fresh;
};

bool can_be_varied(const Job& job, const KernelInfo& kernel) {
  const Problem& problem = job.test_case->problem();
  const bool is_vast = std::max(problem.integer("pad"), problem.integer("out_pad")) > 1 << 12;
  return !is_vast && !problem.sets("view") && (!job.test_case->saved() || !kernel.weights.empty());
}

class Searcher : public JobSource {
 public:
  Searcher(Sweep& sweep, OnProgress on_progress)
      : sweep_(sweep), known_(sweep.known), on_progress_(std::move(on_progress)) {
    std::map<std::string, Target> by_name;
    for (const Job& job : sweep.jobs) {
      const Problem& problem = job.test_case->problem();
      for (size_t i = 0; i < job.kernels.size(); ++i) {
        if (job.skip_reasons[i].empty() && can_be_varied(job, *job.kernels[i]))
          add_example(by_name[fmt::format("{}/{}", problem.op().name, problem.dtype().name)], *job.kernels[i],
                      *job.test_case);
      }
    }
    for (auto& [name, target] : by_name) {
      target.fresh.emplace(target.examples,
                           hash_text(name + sweep.options.shard.value_or(Shard()).text(), sweep.options.seed));
      targets_.push_back(std::move(target));
    }
  }

  std::vector<Job> next() override {
    constexpr double kBatchCost = 1e8;
    constexpr size_t kBatchCases = 400;
    batch_.clear();
    std::vector<Job> jobs;
    double cost = 0;
    // The first batch has a few cheap cases of each, and is never cut short.
    const bool is_first = batches_++ == 0;
    const size_t turns = is_first ? 4 * targets_.size() : std::max(kBatchCases, targets_.size());
    for (size_t turn = 0; turn < turns && (is_first || cost < kBatchCost) && !is_over() && !targets_.empty(); ++turn) {
      Target& target = targets_[turn_++ % targets_.size()];
      if (std::optional<Job> job = draw(target, is_first))
        cost += cost_of(jobs.emplace_back(std::move(*job)).test_case->problem());
    }
    return jobs;
  }

  void take(std::vector<Result> results) override {
    std::map<const Case*, std::vector<Result>> by_case;
    for (Result& result : results) by_case[result.test_case].push_back(std::move(result));
    for (const auto& [test_case, target] : batch_) {
      if (by_case.contains(&test_case)) learn(*target, test_case, std::move(by_case[&test_case]));
    }
    on_progress_(static_cast<size_t>(std::min(elapsed(), sweep_.options.search)),
                 static_cast<size_t>(std::ceil(sweep_.options.search)));
  }

  [[nodiscard]] bool is_over() const override { return batches_ > 1 && elapsed() >= sweep_.options.search; }

 private:
  static constexpr int kMostFailures = 200;  // of a kernel; more would say nothing new

  static void add_example(Target& target, const KernelInfo& kernel, const Case& test_case) {
    auto entrant = std::ranges::find(target.entrants, &kernel, &Target::Entrant::kernel);
    Target::Entrant& own =
        entrant != target.entrants.end()
            ? *entrant
            : target.entrants.emplace_back(Target::Entrant{
                  &kernel, Fitter(test_case.problem().op(), kernel.declared, share_inputs(kernel.weights))});
    own.examples.push_back(&test_case);
    if (target.examples.empty() || target.examples.back() != &test_case) target.examples.push_back(&test_case);
  }

  [[nodiscard]] double elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  // One that the kernel takes.
  static std::optional<Case> draw_for(const Target::Entrant& entrant, FreshCases& fresh, bool is_cheap) {
    constexpr int kTries = 300;
    const bool climbs = !entrant.best.empty() && fresh.chance(0.25);
    for (int i = 0; i < kTries; ++i) {
      try {
        Case test_case = entrant.fitter.fit(
            climbs
                ? fresh.near(
                      std::next(entrant.best.begin(), static_cast<ptrdiff_t>(fresh.below(entrant.best.size())))->second)
                : fresh.far_from(*entrant.examples[fresh.below(entrant.examples.size())]));
        if (is_cheap && i < kTries / 2 && test_case.elements() > 1 << 12) continue;
        if (entrant.fitter.skip_reason(test_case).empty() && fresh.affords(test_case.problem())) return test_case;
      } catch (const InputError&) {
        continue;  // its parts do not go together
      }
    }
    return std::nullopt;
  }

  // It is drawn for one kernel, and goes to all that take it.
  std::optional<Job> draw(Target& target, bool is_cheap) {
    std::vector<const Target::Entrant*> left;
    for (const Target::Entrant& entrant : target.entrants) {
      if (entrant.failures < kMostFailures) left.push_back(&entrant);
    }
    if (left.empty() || !target.fresh) return std::nullopt;
    std::optional<Case> test_case = draw_for(*left[target.fresh->below(left.size())], *target.fresh, is_cheap);
    if (!test_case || contains(sweep_.options.found, test_case->id())) return std::nullopt;
    Job job{&batch_.emplace_back(std::move(*test_case), &target).first};
    for (const Target::Entrant* entrant : left) {
      if (entrant->fitter.skip_reason(*job.test_case).empty()) job.kernels.push_back(entrant->kernel);
    }
    job.skip_reasons.resize(job.kernels.size());
    return Job{job.test_case, {job.kernels.front()}}.bytes() <= sweep_.limits.memory / 2 ? std::optional(job)
                                                                                         : std::nullopt;
  }

  // In failures. A hang or a crash costs the search much more time than a wrong value.
  static int weight_of(Verdict verdict) {
    if (verdict == Verdict::timeout) return kMostFailures / 4;
    if (verdict == Verdict::crash) return 10;
    return is_failure(verdict) ? 1 : 0;
  }

  // Of a long search only what stands out is kept, after the first cases.
  void learn(Target& target, const Case& test_case, std::vector<Result> results) {
    constexpr size_t kMostKept = 100'000;  // results
    constexpr size_t kBest = 8;
    bool stands_out = false;
    for (Target::Entrant& entrant : target.entrants) {
      double score = 0;
      Verdict worst = Verdict::pass;
      for (Result result : results) {
        if (result.impl != entrant.kernel->name) continue;
        const Backend& backend = sweep_.backend_of(result.impl);
        apply_known_failures(known_, {backend.version, backend.isa, backend.is_stock()}, result,
                             [](const std::string&) { return false; });  // those are tested at the end
        worst = std::max(worst, result.verdict);
        if (result.verdict == Verdict::pass) score = std::max(score, result.score);
      }
      entrant.failures += weight_of(worst);
      const bool leads =
          worst < Verdict::known && score > 0 && (entrant.best.size() < kBest || score > entrant.best.rbegin()->first);
      if (leads) entrant.best.emplace(score, test_case);
      if (entrant.best.size() > kBest) entrant.best.erase(std::prev(entrant.best.end()));
      stands_out = stands_out || leads || is_failure(worst);
    }
    ++sweep_.searched;
    if (!stands_out && sweep_.judged.results.size() >= kMostKept) return;
    const Case& kept = sweep_.drawn.emplace_back(test_case);
    for (Result& result : results) sweep_.judged.results.emplace_back(std::move(result)).test_case = &kept;
  }

  Sweep& sweep_;
  std::vector<KnownFailure> known_;  // a copy, since records count what they meet
  OnProgress on_progress_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::deque<Target> targets_;
  std::deque<std::pair<Case, Target*>> batch_;
  size_t turn_ = 0;
  int64_t batches_ = 0;
};

}  // namespace

void search(Sweep& sweep, const OnProgress& on_progress) {
  Searcher searcher(sweep, on_progress);
  Judged rest = judge_jobs(searcher, sweep.limits);
  sweep.judged.certified_rows += rest.certified_rows;
  sweep.judged.reference_share = std::max(sweep.judged.reference_share, rest.reference_share);
  sweep.judged.leaking.merge(rest.leaking);
}

}  // namespace normcheck
