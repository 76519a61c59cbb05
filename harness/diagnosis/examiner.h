// Why some results fail, and whether they do so for one reason.
#pragma once

#include "harness/diagnosis/failing_region.h"
#include "harness/diagnosis/prober.h"

namespace normcheck {

using Results = std::vector<const Result*>;

Cases cases_of(const Results& results);

// Wrong values that may well have one cause.
struct Fault {
  Results results;  // the smallest first
  Explained explained;
};

// For one output of one kernel in one dtype.
class Examiner {
 public:
  Examiner(const KernelInfo& kernel, std::string_view output, Cases passed, Prober& prober, RegionFinder& regions)
      : kernel_(kernel), output_(output), passed_(std::move(passed)), prober_(prober), regions_(regions) {}

  // A cause must fit a sample of the failures, and then predict the output on cases that were not run before.
  Fault examine(const Results& failed);
  // Of a fault that nothing explains: its parts, if it can be shown to be several.
  std::vector<Fault> split(const Fault& whole);

 private:
  [[nodiscard]] std::vector<Case> fresh_like(const Cases& probes) const;
  std::optional<Case> failing_at_round_width(const Cases& failed);
  Fault examine_part(Results failed, const Cases& further = {});
  std::vector<Fault> split_by_cause(const Fault& whole);
  bool belongs_to(const Fault& fault, const Fault& not_finite);
  bool stands_apart(const Fault& one, const Fault& other);

  const KernelInfo& kernel_;
  std::string_view output_;
  Cases passed_;
  Prober& prober_;
  RegionFinder& regions_;
};

}  // namespace normcheck
