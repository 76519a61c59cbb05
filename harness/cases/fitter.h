#pragma once

#include "harness/cases/declaration.h"
#include "harness/cases/region.h"

namespace normcheck {

// Turns a suite's cases into the nearest that a kernel's declaration admits, so that a limit costs little coverage.
class Fitter {
 public:
  // `weights` are inputs that the kernel has built in.
  Fitter(const Operator& op, Declaration declared, SharedInputs weights);

  // Whether it leaves every case as it is.
  [[nodiscard]] bool is_idle() const { return built_in_.empty() && declared_.where.empty() && !weights_; }
  // A case that cannot be fitted, or that needs an undeclared feature, comes back as it is.
  [[nodiscard]] Case fit(const Case& subject) const;
  // Why the kernel must not be given the case; empty if it may.
  [[nodiscard]] std::string objection(const Case& subject) const;
  // Plain cases at the most rows and the most columns of the domain, where it has such limits within reach.
  [[nodiscard]] std::vector<Case> edges(std::string_view dtype) const;

 private:
  [[nodiscard]] Problem with_built_in(const Problem& problem) const;
  [[nodiscard]] Problem resized(const Problem& problem) const;

  const Operator& op_;
  Declaration declared_;
  SharedInputs weights_;
  Settings built_in_;
  Region domain_;
};

}  // namespace normcheck
