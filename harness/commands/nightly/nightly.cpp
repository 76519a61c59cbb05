#include "harness/commands/nightly/nightly.h"

#include <fmt/chrono.h>

#include <fstream>
#include <utility>

#include "harness/commands/nightly/baseline.h"
#include "harness/commands/nightly/found_cases.h"
#include "harness/commands/nightly/slurm.h"
#include "harness/commands/sweep/into_folder.h"
#include "harness/results/history/merge.h"
#include "harness/results/history/night_files.h"
#include "harness/results/publish/report.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/process.h"
#include "support/terminal.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

void tell(const std::string& text) { std::fputs(printable("nightly: " + text + "\n").c_str(), stderr); }

void remove_files(const fs::path& folder, std::span<const char* const> names) {
  std::error_code none_there;
  for (const char* name : names) fs::remove(folder / name, none_there);
}

std::string last_line_of(const fs::path& log) {
  std::string last;
  std::ifstream file(log);
  for (std::string line; std::getline(file, line);) last = line.empty() ? last : line;
  return valid_utf8(last);
}

int judge_and_time(const NightlyOptions& options, const fs::path& out) {
  RunOptions run = options.run;
  if (!options.timed.empty()) {
    run.also_judged.insert(run.also_judged.begin(), std::exchange(run.suite, options.timed));
    run.times = true;
  }
  read_formulas(run);
  RunFolder folder(out);
  return save_and_print(sweep_into(folder, prepare(run), options.resumes), folder, out);
}

// A step that goes wrong is noted, and must not cost the reports.
class Nightly {
 public:
  Nightly(NightlyOptions options, fs::path baseline) : options_(std::move(options)), baseline_(std::move(baseline)) {}

  int run() {
    if (options_.part == NightlyOptions::Part::gather) {
      gather_shards();
    } else {
      forget_last_night();
      // What an earlier build has left must not be judged under this commit's name.
      if (!options_.build.empty() && run_in_view({"bash", "-c", options_.build}) != 0) {
        note(kBadInput, "the build failed, so nothing was run: " + options_.build);
        return report();
      }
      if (options_.shards > 0) return submit_to_slurm(options_);
      attempt("the run", [&] { run_in_copy([&] { return judge_and_time(options_, options_.out); }); });
    }
    if (fs::exists(options_.out / "run.json"))
      attempt("reading the run", [&] { run_ = read_latest_run(options_.out); });
    attempt("the search", [&] { search(); });
    if (!options_.also.empty()) {
      const int status = run_in_view({"bash", "-c", options_.also, "also", options_.run.suite, options_.out});
      if (status != 0) note(std::min(status, kBadInput), "a further check failed: " + options_.also);
    }
    if (run_.manifest.exists) {
      attempt("the comparison", [&] { compare_with_baseline(); });
      attempt("the history", [&] { follow_nights(); });
    }
    return report();
  }

 private:
  void note(int status, const std::string& problem) {
    status_ = std::max(status_, status);
    tell(problems_.emplace_back(problem));
  }

  bool attempt(std::string_view what, const std::function<void()>& step) try {
    throw_if_interrupted();
    step();
    return true;
  } catch (const InputError& error) {
    note(kBadInput, fmt::format("{} gave no result: {}", what, error.what()));
    return false;
  }

  // Whatever happens from here on, last night's files must not be taken for tonight's.
  void forget_last_night() const {
    const RunFolder lock(options_.out);
    remove_files(options_.out, kReportFiles);
    for (const fs::path& folder : {options_.out, options_.out / "search"}) remove_files(folder, kRunFiles);
    std::error_code none_there;
    fs::remove_all(options_.shard_folders(), none_there);
  }

  void gather_shards() {
    std::vector<std::string> folders;
    for (int index = 0; index < options_.shards; ++index) {
      const std::string folder = options_.shard_folders() / std::to_string(index);
      if (fs::exists(fs::path(folder) / "run.json")) {
        folders.push_back(folder);
        continue;
      }
      const std::string said = last_line_of(folder + ".log");
      note(kBadInput, fmt::format("shard {}/{} left no run{}", index, options_.shards,
                                  said.empty() ? "" : ", and its log ends: " + said));
    }
    const auto join_them = [&] {
      const SavedRun whole = merge(folders);
      RunFolder folder(options_.out);
      save_and_print(whole, folder, options_.out);
    };
    if (folders.empty() || attempt("the merge", join_them)) return;
    for (const std::string& folder : folders)
      attempt("a shard's report", [&] { write_reports(publish(read_run(folder), nullptr, "", {}), folder); });
    note(kBadInput, "the shards that finished have reports of their own in " + options_.shard_folders().string());
  }

  // Its cases are new each night, so it has a folder of its own and is not compared.
  void search() {
    RunOptions run = options_.run;
    run.also_judged.clear();
    run.only_searches = true;
    run.search = options_.search.value_or(0);
    run.seed = options_.seed.value_or(0);
    run.found = read_found_cases(options_.history);
    // Records of others' libraries cover the cases of the suites, so a fault in one that was not asked for is a
    // finding.
    if (run.impls.empty() && run.fail_on.empty()) run.fail_on = {"cpu"};
    if (run.search == 0 && run.found.empty()) return;
    const fs::path out = options_.out / "search";
    run_in_copy([&] {
      read_formulas(run);
      Sweep sweep = prepare(run);
      if (run.search == 0 && found_jobs(sweep).empty()) return kPassed;
      RunFolder folder(out);
      const SavedRun saved = sweep_into(folder, std::move(sweep), false);
      keep_found_cases(saved, options_.history);
      return save_and_print(saved, folder, out);
    });
    if (fs::exists(out / "run.json")) search_ = read_latest_run(out);
  }

  void compare_with_baseline() {
    if (!fs::exists(baseline_)) {
      // On the first night there can be none yet.
      if (!options_.baseline.empty() && has_nights(options_.history))
        reject("--baseline {} is not there, though this is not the first night; --accept makes this run the baseline",
               baseline_.string());
      return tell(
          fmt::format("there is no baseline at {}, so NOTHING WAS COMPARED; --accept makes this run the baseline",
                      baseline_.string()));
    }
    SavedRun baseline = read_run(baseline_);
    const Comparison comparison = compare(baseline, run_);
    say("{}\n{}\n", describe(comparison), comparison.conclusion());
    baseline_run_ = std::move(baseline);
  }

  void follow_nights() {
    if (!run_.manifest.complete) reject("the run was interrupted");
    keep_night(changed(night_of(run_), &Night::build, options_.build), options_.history);
    history_ = read_history({options_.history}, baseline_run_ ? &*baseline_run_ : nullptr);
    say("{}", history_->text());
  }

  int report() {
    std::string versus = run_.manifest.exists ? options_.versus : "";
    if (!attempt("--versus", [&] { speed_table(run_, versus); })) versus.clear();
    Report report = publish(run_, baseline_run_ ? &*baseline_run_ : nullptr, versus, problems_);
    report.history = std::move(history_);
    if (search_) add_search(report, *search_);
    say("{}", write_reports(report, options_.out));
    // A step that went wrong hides from the report that too little was judged.
    return std::max({status_, report.status(), conclude(run_).status});
  }

  NightlyOptions options_;
  fs::path baseline_;
  SavedRun run_{.path = options_.out};
  std::optional<SavedRun> search_;
  std::optional<SavedRun> baseline_run_;
  std::optional<History> history_;
  std::vector<std::string> problems_;
  int status_ = kPassed;
};

// Without a slash at its end, since other names are made from it.
fs::path tidy(const fs::path& folder) {
  const fs::path normal = folder.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

void check_usage(const NightlyOptions& options, const fs::path& baseline) {
  if (fs::weakly_canonical(fs::absolute(options.out)) == fs::weakly_canonical(fs::absolute(baseline)))
    reject("--out and --baseline are both {}, so each run would replace the baseline", options.out.string());
  if (options.run.shard) reject("one shard cannot be compared; --slurm N runs them all and merges them");
  if (options.shards == 0 && (!options.sbatch_flags.empty() || !options.waits))
    reject("--sbatch and --no-wait need --slurm");
  if (!options.versus.empty() && options.timed.empty()) reject("--versus has no effect with --no-timing");
  if (options.shards > 0 && options.part == NightlyOptions::Part::all) require_slurm();
}

}  // namespace

int nightly(NightlyOptions options) {
  constexpr double kUsualSearch = 60;
  options.out = tidy(options.out);
  const fs::path baseline = tidy(options.baseline.empty() ? "out/baseline" : options.baseline);
  check_usage(options, baseline);
  if (options.history.empty()) options.history = options.out / "history";
  if (!options.search) options.search = options.run.suite == "nightly" ? kUsualSearch : 0;
  if (!options.seed) options.seed = std::stoull(fmt::format("{:%Y%m%d}", fmt::gmtime(std::time(nullptr))));
  if (options.part == NightlyOptions::Part::shard) {
    options.run.shard = shard_of_this_job(options);
    options.resumes = true;  // if it was requeued
    return judge_and_time(options, options.shard_folders() / std::to_string(options.run.shard->index));
  }
  undo_unfinished_accept(baseline);
  if (options.accepts) {
    accept_baseline(options.out, baseline);
    return kPassed;
  }
  defer_interrupts();
  const int status = Nightly(std::move(options), baseline).run();
  throw_if_interrupted();
  return status;
}

}  // namespace normcheck
