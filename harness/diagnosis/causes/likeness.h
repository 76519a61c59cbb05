// A bound that is widened for a habit admits any fault of the same size. So a habit is named only if doing the same
// reproduces the kernel's errors, element by element.
#pragma once

#include "harness/diagnosis/causes/table.h"

namespace normcheck {

inline constexpr double kNextToNothing = 0.02;  // as a share of the squared errors

struct Likeness {
  Likeness& operator+=(const Likeness& other);
  // The share of the squared errors that is left once the imitation's are taken off.
  [[nodiscard]] double unexplained() const { return weight > 0 ? misfit / weight : 1; }
  [[nodiscard]] bool reproduces() const;
  // Too few elements could be compared to tell, and those speak for it.
  [[nodiscard]] bool is_open() const;
  // On enough elements to tell, it does so badly that no further case is worth trying.
  [[nodiscard]] bool is_hopeless() const;

  double weight = 0;  // the elements that are off, up to a limit for each case
  double misfit = 0;
};

// The rows of an output that causes are tested on: some around the worst; all if they are few, or it is shared.
std::pair<int64_t, int64_t> window_around(const Result& result, const Problem& problem, const Tensor& output,
                                          int64_t elements);

// The errors of one output in that window. The problem and the answer must outlive it.
class ErrorPattern {
 public:
  ErrorPattern(const Problem& problem, const Answer& answer, const Result& result, bool is_wide = false);

  // It has no weight where the mutation does not go with the problem.
  [[nodiscard]] Likeness likeness_to(const Mutation& mutation) const;
  // To these values, once they are rounded to the output's type.
  [[nodiscard]] Likeness likeness_to(std::span<const double> values) const;

  const Problem& problem;
  const Answer& answer;
  const Stored& output;
  std::vector<double> got;  // empty for codes
  std::vector<double> exact;
  std::vector<double> due;    // rounded
  std::vector<double> units;  // each element's bound and ulp; NaN where it has no bound

  // With further fields of the contract. The values are empty where the reference does not go with the problem.
  [[nodiscard]] std::vector<double> values_of(const formula::Mutation& mutation, const std::string& fields = "") const;
  [[nodiscard]] const std::vector<double>& bounds_under(const std::string& fields) const;  // the screen's

 private:
  // Throws InputError.
  void stream(const formula::Mutation* mutation, const Contract& contract,
              const std::function<void(const Expected&)>& use) const;

  Result result_;
  Contract settled_;
  mutable std::unique_ptr<ErrorPattern> wide_;  // noise takes more elements to tell than an imitation does
  std::pair<int64_t, int64_t> rows_;
  mutable std::map<std::string, std::vector<double>> bounds_;
};

}  // namespace normcheck
