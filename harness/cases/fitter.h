#pragma once

#include "harness/cases/declaration.h"

namespace normcheck {

// Turns a suite's cases into the nearest that a kernel's declaration admits, so that a limit costs little coverage.
class Fitter {
 public:
  // `weights` are inputs that the kernel has built in.
  Fitter(const Operator& op, Declaration declared, SharedInputs weights);

  // Whether it leaves every case as it is.
  [[nodiscard]] bool is_idle() const { return declared_.built_in.empty() && declared_.text.where.empty() && !weights_; }
  // A case that cannot be fitted, or that needs an undeclared feature, comes back as it is.
  [[nodiscard]] Case fit(const Case& test_case) const;
  // Why the kernel must not be given the case; empty if it may.
  [[nodiscard]] std::string skip_reason(const Case& test_case) const;
  // Plain cases at the largest size of each dimension in the domain, where it has such limits within reach; and in
  // the layouts and views that the kernel takes.
  [[nodiscard]] std::vector<Case> edges(std::string_view dtype) const;

 private:
  [[nodiscard]] std::vector<Case> shapes_and_layouts(std::string_view dtype) const;
  [[nodiscard]] std::vector<Case> views(std::string_view dtype) const;
  [[nodiscard]] Problem resized(const Problem& problem) const;

  const Operator& op_;
  Declaration declared_;
  SharedInputs weights_;
};

}  // namespace normcheck
