#pragma once

#include <mutex>
#include <set>

#include "reference/operators/formula/instance.h"

namespace normcheck::formula {

// Sizes at which the formula can be evaluated, and which differ where they may. Throws the first InputError.
Shape unlike_sizes(const Formula& formula, const Settings& settings);

// One pass of a formula: the tensors and the references of its problems.
class Pass {
 public:
  struct Outline {
    Tensors tensors;
    double work;
  };

  // What holds for all sizes, under given flags and choices.
  struct Structure {
    std::set<std::string> with_rows;
    std::set<std::string> as_wide;  // the tensors whose last axis is the last dimension
    bool has_outputs = false;
    bool couples_rows = true;
  };

  Pass(std::shared_ptr<const Formula> formula, Goal goal) : formula_(std::move(formula)), goal_(goal) {}

  // These throw InputError.
  const Structure& structure_for(Settings settings);
  Outline outline_of(const Problem& problem);
  std::unique_ptr<Reference> reference_for(const Problem& problem, const Contract& contract, Inputs& inputs,
                                           const Evaluation& how);
  [[nodiscard]] OpenRoundings open_roundings_of(const Problem& problem) const;
  bool has_form(const Problem& problem, const std::string& pattern);
  std::optional<UndefinedStep> undefined_in(const Problem& problem, Inputs& inputs);
  std::vector<std::string> logits_in(const Problem& problem, Inputs& inputs);

 private:
  Setup with_rows(Setup setup);
  // It points into the recording.
  Setup setup_with(const Problem& problem, const std::shared_ptr<const Recording>& recording);
  // Null if the formula's own lines hold.
  std::shared_ptr<const Recording> recording_for(const Problem& problem, Inputs& inputs);
  [[nodiscard]] Setup setup_for(const Problem& problem) const;
  [[nodiscard]] Tensors tensors_of(const Instance& instance, const Problem& problem, const Structure& structure) const;
  [[nodiscard]] bool depends_on_batch(Setup setup, const std::set<std::string>& with_rows) const;
  void require_same_shapes(const Setup& setup) const;

  std::shared_ptr<const Formula> formula_;
  Goal goal_;
  std::recursive_mutex mutex_;
  std::map<Settings, Structure> structures_;
  std::map<std::tuple<const Format*, Shape, Settings>, Outline> outlines_;
  std::pair<std::pair<const Format*, Settings>, std::unique_ptr<Instance>> last_searched_;
  std::pair<Recordings::Text, std::shared_ptr<const Recording>> last_recording_;
};

}  // namespace normcheck::formula
