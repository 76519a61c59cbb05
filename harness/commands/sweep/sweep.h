// The steps from what a user asks for to a saved run. All of them may throw InputError.
#pragma once

#include <deque>

#include "harness/cases/suites/suite.h"
#include "harness/commands/sweep/run_options.h"
#include "harness/diagnosis/failures.h"
#include "harness/results/conclusion.h"
#include "harness/run/journal.h"
#include "harness/run/timing/bench.h"

namespace normcheck {

// A run while it is under way.
struct Sweep {
  [[nodiscard]] const Backend& backend_of(const std::string& impl) const;

  RunOptions options;
  std::string suite;
  std::vector<Case> cases;
  std::vector<Backend> backends;
  std::vector<KnownFailure> known;
  std::vector<std::string> warnings;
  std::map<std::string, std::string> domains;  // see Suite
  std::vector<Job> jobs;                       // of its shard
  Fingerprint fingerprint;                     // of all the jobs
  Limits limits;

  Judged judged;
  std::deque<Case> drawn;  // by the search, as far as their results are kept
  int64_t searched = 0;    // all of them
  std::vector<Timing> timings;
  std::vector<Failure> failures;
  bool complete = true;
  double seconds = 0;
  std::map<std::string, std::string> sources;  // by case id: the file, for outputs that were saved
};

// The cases asked for, less those of other operators and dtypes. `at_hand` are saved inputs that an id may name.
Suite suite_of(const RunOptions& options, std::vector<SharedInputs> at_hand = {});
// The declaration that was given, for a kernel of `op` among those of `ops`.
Declaration declaration_for(const RunOptions& options, const Operator& op, const std::vector<const Operator*>& ops);

// Reads and checks all that the user gave, before anything runs.
Sweep prepare(const RunOptions& options);
// The same for cases that are at hand, and are taken as they are.
Sweep prepare(const RunOptions& options, Suite suite);

// Those of the cases that an earlier search has found, as far as a kernel takes them.
std::vector<Job> found_jobs(const Sweep& sweep);
// Judges what the journal does not have yet, searches, and times what is to be timed.
void run_sweep(Sweep& sweep, bool shows_progress, Journal* journal = nullptr);
// Judges fresh cases for as long as the options say, and adds their results.
void search(Sweep& sweep, const OnProgress& on_progress);
// Applies the known failures, and explains at most so many of the others.
void settle(Sweep& sweep, size_t most_examined = 100);
SavedRun save(const Sweep& sweep);
AccuracyRow row_of(const Result& result, Texts& texts);
// All the steps, with no journal and no progress shown.
SavedRun check(const RunOptions& options);

// Every result of a sweep of one case, at length.
std::string describe_replay(const Sweep& sweep, const SavedRun& run);
// "y[0,3]  got 1.5   exact 1.25   allowed 1.24 to 1.26", with the exact value from the exact reference.
std::string describe_worst(const Result& result);

}  // namespace normcheck
