#pragma once

#include "harness/cases/families.h"
#include "harness/cases/saved/saved_inputs.h"
#include "reference/description/operator.h"

namespace normcheck {

// A problem and its inputs. The id is all of it: layer_norm/bf16/64x768/offset=100/eps=1e-6/seed=3.
class Case {
 public:
  // Throws InputError if a saved input does not have the size that the problem gives it.
  Case(Problem problem, InputKind inputs, uint64_t seed, SharedInputs saved = nullptr);
  // Takes the parts after the shape in any order. Saved inputs must be among `at_hand`. Throws InputError.
  static Case parse(std::string_view id, const std::vector<SharedInputs>& at_hand = {});

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const InputKind& inputs() const { return inputs_; }
  [[nodiscard]] uint64_t seed() const { return seed_; }
  [[nodiscard]] const SharedInputs& saved() const { return saved_; }
  // The family, or "saved" where that fills nothing.
  [[nodiscard]] std::string inputs_text() const;
  [[nodiscard]] Tensors tensors() const { return problem_.op().tensors(problem_); }
  [[nodiscard]] int64_t elements() const { return problem_.rows() * problem_.cols(); }

 private:
  Problem problem_;
  InputKind inputs_;
  uint64_t seed_;
  SharedInputs saved_;
  std::string id_;
};

using Cases = std::vector<const Case*>;

// The same case of whichever formula has that name.
inline std::string id_without_hash(const std::string& id) {
  const size_t end = std::min(id.find('/'), id.size());
  return without_hash(id.substr(0, end)) + id.substr(end);
}

// These throw InputError.
Shape parse_shape(std::string_view text);
uint64_t parse_seed(std::string_view text);

}  // namespace normcheck
