#pragma once

#include "harness/diagnosis/causes/likeness.h"
#include "harness/run/call/loaded_case.h"

namespace normcheck {

// One output of one call of a kernel, to test mutations against. The case and the kernel must outlive it.
class Probe {
 public:
  Probe(const Case& test_case, const KernelInfo& kernel, std::string_view output, const CallOptions& calling);

  [[nodiscard]] bool has_output() const { return output_ != nullptr; }
  [[nodiscard]] const Tensor& tensor() const { return *output_->tensor; }
  [[nodiscard]] bool fails_by_value() const { return failed && result_.cause != cause::kNotFinite; }
  [[nodiscard]] const Answer& answer() const { return answer_; }
  // Both go by the rows of window_around.
  [[nodiscard]] const ErrorPattern& pattern() const;
  [[nodiscard]] Verdict verdict_under(const Mutation& mutation) const;

  const Case& test_case;
  bool failed = false;

 private:
  // With `slack`, by the screen alone, and with so much more room.
  [[nodiscard]] Verdict verdict_under(const Mutation& mutation, const Problem& problem, const Contract& settled,
                                      std::pair<int64_t, int64_t> rows, std::optional<double> slack = {}) const;
  [[nodiscard]] bool is_far_off(const Mutation& mutation, const Problem& problem, const Contract& settled) const;

  LoadedCase loaded_;
  Answer answer_;
  const Stored* output_ = nullptr;
  Result result_;
  mutable std::optional<ErrorPattern> pattern_;
  std::pair<int64_t, int64_t> window_;
};

// In a worker: the causes under which the output passes on all of the cases. The controls are cases that the
// kernel passes as it is.
Explained fitting_causes(std::span<const Case> cases, std::span<const Case> controls, const KernelInfo& kernel,
                         std::string_view output, const CallOptions& calling);

// In a worker: for each case, whether the one mutation of this cause that fits most of them does.
std::vector<uint8_t> cases_covered(const std::string& cause, std::span<const Case> cases, const KernelInfo& kernel,
                                   std::string_view output, const CallOptions& calling);

}  // namespace normcheck
