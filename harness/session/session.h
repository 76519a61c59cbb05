// The steps from an order to its conclusion. All of them may throw InputError.
#pragma once

#include "harness/cases/suite.h"
#include "harness/report/report.h"
#include "harness/run/journal.h"
#include "harness/session/order.h"

namespace normcheck {

inline constexpr int kPassed = 0;
inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;  // or nothing was judged

// The order's cases, less those of other operators and dtypes. `at_hand` are saved inputs that an id may name.
Suite suite_of(const Order& order, std::vector<SharedInputs> at_hand = {});
// The order's declaration, checked for a kernel of `op` among those of `ops`.
Declaration declaration_for(const Order& order, const Operator& op, const std::vector<const Operator*>& ops);

// Reads and checks all that the user gave, before anything runs.
Report prepare(const Order& order);
// The same for cases that are at hand, and are taken as they are.
Report prepare(const Order& order, Suite suite);

// Judges what the journal does not have yet, and times what is to be timed.
void sweep(Report& report, bool shows_progress, Journal* journal = nullptr);
void apply_known_failures(Report& report);
// Sorts, applies the known failures, and explains the others.
void settle(Report& report, size_t most_examined = 100);

struct Conclusion {
  int status;
  std::string line;
};

// Nothing that the order names may go unjudged. With `every_output`, nor may any output in any dtype that was run.
// It notes in the report what has been.
Conclusion conclude(Report& report, const Order& order, bool every_output = false);
Conclusion conclude(const Coverage& coverage, bool has_failed);

}  // namespace normcheck
