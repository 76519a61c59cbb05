// Measures the checker itself. A specimen's name says what it is: sound/NAME, or faulty/CAUSE and perhaps .VARIANT.
// Where several causes are true of a fault, as of its different outputs, they are joined by +.
#pragma once

#include "harness/commands/sweep/run_options.h"
#include "harness/judge/usual_checks.h"

namespace normcheck {

// For each checker, the cases on which it raises an alarm. Ours comes first, and then the usual ones.
using Alarms = std::array<int64_t, 1 + kUsualChecks.size()>;

struct AuditRow {
  // A fault that no cause describes has the cause `unknown`, and is named rightly by naming nothing.
  [[nodiscard]] bool is_named() const;
  [[nodiscard]] bool is_misnamed() const { return !named.empty() && !is_named(); }
  // Advice clears what it is printed for, so any but that for the planted habit would turn a fault green.
  [[nodiscard]] bool is_ill_advised() const;

  std::string specimen;
  bool is_faulty = false;
  bool is_judged = false;
  int named_in_ten = 0;  // of so many faults like it, at least
  int64_t cases = 0;
  int64_t randn_cases = 0;
  // A usual check has caught a fault only where it does not also reject the plain specimen.
  Alarms on_ours{};
  Alarms on_randn{};
  std::string worst_case;  // the one with the highest score
  std::string worst_output;
  double score = 0;
  std::string planted;             // cause
  std::vector<std::string> named;  // causes, that of most cases first
  std::vector<std::string> advice;
};

struct Audit {
  // It caught every fault, named the cause of enough and no wrong one, gave no advice that hides a
  // fault, and raised no false alarm.
  [[nodiscard]] bool is_clean() const;

  std::vector<AuditRow> rows;
  int64_t verdicts = 0;  // of the plain specimen
  int64_t undecided = 0;
  std::string left_out;  // which specimens, and why
};

struct AuditOptions {
  int64_t seeds = 0;  // if set, only the sound specimens run, on the suite with each of that many fresh seeds
  int64_t alone = 0;  // so many failing cases of each fault are also diagnosed alone, as `match` has to
};

// With no suite named, each set of specimens has its own. Throws InputError.
Audit audit(const RunOptions& options, const AuditOptions& how);

std::string audit_csv(const Audit& audit);
// A table in Markdown, and what went wrong.
std::string audit_summary(const Audit& audit);

}  // namespace normcheck
