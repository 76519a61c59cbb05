#include "harness/commands/bisect/bisect.h"

#include <cmath>
#include <utility>

#include "harness/commands/bisect/sampler.h"
#include "harness/commands/bisect/worktree.h"
#include "harness/commands/sweep/sweep.h"
#include "harness/run/timing/estimate.h"
#include "support/input_error.h"
#include "support/process.h"
#include "support/terminal.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string commit_named(const std::string& flag, const std::string& name) {
  if (name.empty()) reject("{} is needed, unless this is a --step", flag);
  if (!run_program({"git", "rev-parse", "--show-toplevel"}).is_ok) reject("bisect must run in a git checkout");
  const std::vector<std::string> words = {"rev-parse", "--verify", "--quiet", "--end-of-options", name + "^{commit}"};
  if (!run_program(std::vector<std::string>{"git"} + words).is_ok) reject("{}: there is no commit '{}'", flag, name);
  return git(".", words);
}

// The suite and the known failures are the user's at every commit.
void make_absolute(RunOptions& options) {
  for (std::string& file : options.known) file = std::filesystem::absolute(file);
  const auto anchor = [](std::string& suite) {
    if (!contains(stock_suites(), suite) && std::filesystem::is_regular_file(suite))
      suite = std::filesystem::absolute(suite);
  };
  anchor(options.suite);
  std::ranges::for_each(options.also_judged, anchor);
}

bool has(const Comparison& comparison, Change change) {
  return std::ranges::find(comparison.findings, change, &Finding::change) != comparison.findings.end();
}

class Bisection {
 public:
  Bisection(RunOptions options, const Search& search, const std::string& good, const std::string& bad)
      : worktree_(scratch_.path / "checkout", {good, bad}),
        sampler_{std::move(options), search.build, search.tests},
        goods_{good},
        bad_(bad),
        last_(bad),
        given_(sampler_.options) {
    sampler_.check_options();
    make_absolute(sampler_.options);
    for (std::string& impl : sampler_.options.impls) impl = worktree_.adopt(impl);
    // See _checkout.py.
    setenv("NORMCHECK_ORIGIN", worktree_.origin.c_str(), 1);
    setenv("NORMCHECK_WORKTREE", worktree_.root.c_str(), 1);
  }

  void confirm_ends(std::optional<Symptom> symptom, bool takes_slight) {
    const std::string& good = goods_[0];
    SavedRun whole_good = at_end("--good", good);
    whole_bad_ = at_end("--bad", bad_);
    // A slow spell may have hidden it.
    for (int tries = 1; symptom == Symptom::speed && tries < 3 && !has(compare(whole_good, whole_bad_), Change::slower);
         ++tries) {
      say("No slowdown shows yet, so both ends are timed again.\n");
      whole_good = at_end("--good", good);
      whole_bad_ = at_end("--bad", bad_);
    }
    const SavedRun& whole_bad = whole_bad_;
    Comparison comparison = compare(whole_good, whole_bad);
    if (takes_slight && !has(comparison, Change::less_accurate)) {
      if (const auto slight = slight_loss(whole_good, whole_bad)) comparison.findings.push_back(*slight);
    }
    choose_reproducer(comparison, symptom);
    const SavedRun again_bad = at_end("--bad", bad_);
    good_run_ = at_end("--good", good);
    const std::optional<double> span = reproducer_->distance(good_run_, again_bad);
    const double first_span = reproducer_->distance(whole_good, whole_bad).value_or(0);
    const double drift = std::abs(reproducer_->distance(whole_good, good_run_).value_or(0));
    if (!span || !(*span > first_span / 2) || !(drift < first_span / 2)) {
      reject(
          "the ends do not give the same results when they run again, so no commit could be blamed\n"
          "  --good: {}\n  then:   {}\n  --bad:  {}\n  then:   {}",
          reproducer_->figures(whole_good), reproducer_->figures(good_run_), reproducer_->figures(whole_bad),
          reproducer_->figures(again_bad));
    }
    span_ = (*span + first_span) / 2;
    figures_ = {{good, reproducer_->figures(good_run_)}, {bad_, reproducer_->figures(again_bad)}};
    say("good  {}: {}\nbad   {}: {}\n", title_of(good), figures_[good], title_of(bad_), figures_[bad_]);
  }

  int search() {
    for (;;) {
      const std::vector<std::string> left = candidates();
      const auto next = std::ranges::find_if(
          left, [&](const std::string& commit) { return commit != bad_ && !skipped_.contains(commit); });
      if (next == left.end()) return conclude(left);
      test(*next);
    }
  }

 private:
  [[nodiscard]] std::string title_of(const std::string& commit) const {
    return git(worktree_.root, {"log", "-1", "--no-show-signature", "--format=%h %s", commit});
  }

  void go_to(const std::string& commit) {
    if (std::exchange(built_, "") != commit) {
      worktree_.check_out(commit);
      std::filesystem::current_path(worktree_.folder);
      if (!sampler_.build_command.empty()) std::fputs(printable("building " + title_of(commit) + "\n").c_str(), stderr);
      sampler_.build(worktree_.folder);
    }
    built_ = commit;
  }

  SavedRun at_end(const std::string& flag, const std::string& commit) {
    try {
      go_to(commit);
      SavedRun run = sampler_.run(reproducer_ ? &*reproducer_ : nullptr);
      run.path = flag;
      return run;
    } catch (const Untestable& untestable) {
      reject("{} {}: {}", flag, title_of(commit), untestable.reason);
    }
  }

  void choose_reproducer(const Comparison& comparison, std::optional<Symptom> chosen) {
    for (const Symptom symptom :
         chosen ? std::vector{*chosen} : std::vector{Symptom::fail, Symptom::accuracy, Symptom::bits}) {
      const Finding* best = nullptr;
      for (const Finding& finding : comparison.findings) {
        if (shows(finding, symptom) && (best == nullptr || finding.cases.size() > best->cases.size())) best = &finding;
      }
      if (best == nullptr) continue;
      reproducer_.emplace(symptom, *best);
      return say("{}  {} {}: {} on {}. Bisecting for {} with {} of them, such as {}\n", best->impl, best->op,
                 best->dtype, name_of(best->change), counted(std::ssize(best->cases), "case"),
                 kSymptomNames[static_cast<size_t>(symptom)], reproducer_->cases.size(), reproducer_->cases[0]);
    }
    const bool is_same = std::ranges::all_of(
        comparison.findings, [](const Finding& one) { return one.is_of_speed() && one.change != Change::slower; });
    reject("--bad does not differ from --good in the way that is sought\n{}{}", describe(comparison),
           is_same && chosen != Symptom::speed ? "Every bit is the same. Does the kernel come from the repository, and "
                                                 "does --build make it? For a slowdown, say --for speed."
                                               : "");
  }

  // Those that may still be the first bad one; the nearer to the middle, the earlier.
  [[nodiscard]] std::vector<std::string> candidates() const {
    std::vector<std::string> commits =
        split(git(worktree_.root, std::vector<std::string>{"rev-list", "--bisect-all", bad_, "--not"} + goods_), '\n');
    for (std::string& line : commits) line = line.substr(0, line.find(' '));
    return commits;
  }

  // A timing near the middle between the ends is taken again.
  double share_of_way(const std::string& commit) {
    std::vector<double> shares;
    do {
      const SavedRun run = sampler_.run(&*reproducer_);
      figures_[commit] = reproducer_->figures(run);
      const std::optional<double> distance = reproducer_->distance(good_run_, run);
      if (!distance) throw Untestable{"its results do not tell: " + figures_[commit]};
      shares.push_back(*distance / span_);
    } while (
        reproducer_->symptom == Symptom::speed && shares.size() < 5 &&
        (shares.size() < 2 || std::abs(median(shares) - 0.5) < 0.3 || std::abs(shares.back() - median(shares)) > 0.25));
    return median(shares);
  }

  void test(const std::string& commit) {
    try {
      go_to(commit);
      const bool is_bad = share_of_way(commit) >= 0.5;
      (is_bad ? bad_ : goods_.emplace_back()) = commit;
      say("{}  {}: {}\n", is_bad ? "bad " : "good", title_of(commit), figures_[commit]);
    } catch (const Untestable& untestable) {
      skipped_.insert(commit);
      say("skip  {}: {}\n", title_of(commit), untestable.reason);
    }
  }

  int conclude(const std::vector<std::string>& left) {
    if (left.size() == 1) {
      say("\nThe first bad commit is {}\n",
          git(worktree_.root, {"log", "-1", "--no-show-signature", "--format=%H%n  %s%n  %an, %as", bad_}));
    } else {
      say("\nThe first bad commit is one of these, of which all but {} were skipped:\n", bad_.substr(0, 12));
      for (const std::string& commit : left)
        say("  {}\n", git(worktree_.root, {"log", "-1", "--no-show-signature", "--format=%H %s", commit}));
    }
    const std::string parent = git(worktree_.root, {"rev-parse", bad_ + "^"});
    say("before: {}\nafter:  {}\n", figures_[contains(goods_, parent) ? parent : goods_.back()], figures_[bad_]);
    try {
      tell_of_first_bad();
    } catch (const Untestable& untestable) {
      say("It could not be run again: {}\n", untestable.reason);
    }
    return left.size() == 1 ? kPassed : kFailed;
  }

  // With the paths that the user gave, which hold in their own checkout.
  [[nodiscard]] std::string as_given(std::string command) const {
    for (size_t i = 0; i < given_.impls.size(); ++i) {
      const std::string adopted = shell_quoted(sampler_.options.impls[i]);
      if (const size_t place = command.find(adopted); place != std::string::npos)
        command.replace(place, adopted.size(), shell_quoted(given_.impls[i]));
    }
    return command;
  }

  // Its cause, and whatever later commits have made worse still.
  void tell_of_first_bad() {
    go_to(bad_);
    const SavedRun run = sampler_.run(nullptr, true);
    const auto failed = std::ranges::find_if(run.accuracy, [&](const AccuracyRow& row) {
      return is_failure(row.verdict) && row.impl == reproducer_->impl && contains(reproducer_->cases, row.id);
    });
    const std::string id(failed != run.accuracy.end() ? failed->id : reproducer_->cases[0]);
    const std::string command = reproducer_->symptom == Symptom::speed ? run.bench_command(reproducer_->impl, id)
                                                                       : run.replay_command(reproducer_->impl, id);
    for (const ListedFailure& failure : run.manifest.failures) {
      if (reproducer_->symptom != Symptom::fail || failure.impl != reproducer_->impl ||
          !(id.starts_with(failure.op + "/") || id == lowercase(failure.smallest)))
        continue;
      say("{}: {}\n", failure.heading(), failure.extent());
      for (const std::string& line : std::vector{failure.worst} + failure.diagnosis()) {
        if (!line.empty()) say("  {}\n", line);
      }
    }
    say("To see it at that commit: {}\n", as_given(command));
    if (bad_ == last_) return;
    Comparison later = compare(run, whole_bad_);
    std::erase_if(later.findings,
                  [](const Finding& one) { return !one.is_worse || one.change == Change::speed_not_decided; });
    if (later.findings.empty()) return;
    later.notes.clear();
    say("\nThere is a second regression, after that commit. {}To find it, bisect again with --good {} --bad {}\n",
        describe(later), bad_.substr(0, 12), last_.substr(0, 12));
  }

  ScratchFolder scratch_;
  Worktree worktree_;
  Sampler sampler_;
  std::vector<std::string> goods_;
  std::string bad_;
  std::string last_;  // --bad
  RunOptions given_;
  SavedRun whole_bad_;
  std::set<std::string> skipped_;
  std::string built_;
  std::optional<Reproducer> reproducer_;
  SavedRun good_run_;
  double span_ = 0;                             // the reproducer's distance between the ends
  std::map<std::string, std::string> figures_;  // by commit
};

}  // namespace

int bisect(RunOptions options, const Search& search) {
  if (!search.against.empty()) reject("--against is for a --step");
  if (search.takes_slight && search.symptom != Symptom::accuracy) reject("--slight goes with --for accuracy");
  // A hook's or an alias's would point every git command here at the user's checkout.
  for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}) unsetenv(name);
  const std::string good = commit_named("--good", search.good);
  const std::string bad = commit_named("--bad", search.bad);
  if (good == bad || !run_program({"git", "merge-base", "--is-ancestor", good, bad}).is_ok)
    reject("--good {} is not an ancestor of --bad {}", search.good, search.bad);
  Bisection bisection(std::move(options), search, good, bad);
  bisection.confirm_ends(search.symptom, search.takes_slight);
  return bisection.search();
}

}  // namespace normcheck
