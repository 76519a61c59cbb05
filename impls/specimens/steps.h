// The specimens are one plainly written f32 kernel for each operator. A trait swaps one of its steps for another,
// which is either just as sound or a fault that real kernels have had.
#pragma once

#include <vector>

#include "common/call.h"

namespace impls::specimens {

enum class Trait {
  plain,
  welford,
  shifted,
  scale_and_shift,
  stores_steps,
  online,

  n_minus_1,
  eps_outside_root,
  one_pass_variance,
  dropped_tail,
  truncating_cast,
  narrow_statistics,
  zero_centered_lost,
  stride_ignored,
  missing_term,
  narrow_column_sums,
  last_row_dropped,
  residual_gradient_lost,
  clamp_at_448,
  narrow_scale,
  amax_of_positives,
  history_not_rolled,
  margin_ignored,
  cast_skipped,
  no_max_subtraction,
  coarse_exp,
  ignored_rows_counted,
  dloss_ignored,

  // These happen at width 3 only.
  crashes,
  hangs,
  exits,
  returns_error,
  writes_outside,
  modifies_input,
  writes_nothing,
};

using Floats = std::vector<float>;

// A call, and the steps that all operators share.
class Steps : public Call {
 public:
  explicit Steps(const Call& call) : Call(call), trait_(call.context<Trait>()) {}

  [[nodiscard]] bool is(Trait trait) const { return trait_ == trait; }

  // `absent` throughout if the call has no such tensor.
  [[nodiscard]] Floats read(const std::string& tensor, int64_t row = 0, float absent = 0) const;
  // Does nothing if the call has no such tensor.
  void write(const std::string& tensor, int64_t row, const Floats& values, Narrowing how = {}) const;
  // What `value` is once it has been stored in `type`, by a kernel that stores its steps.
  [[nodiscard]] float pass_on(Type type, float value) const {
    return is(Trait::stores_steps) ? round_to(type, value) : value;
  }

  // Of term(i) for each i below n.
  template <class Term>
  [[nodiscard]] float sum(size_t n, Term term) const {
    float total = 0;
    for (size_t i = 0; i < (is(Trait::dropped_tail) && n > 8 ? n / 8 * 8 : n); ++i) total += term(i);
    return total;
  }

  // One row's term of a sum down a column.
  void accumulate(float& total, int64_t row, float term) const;

 private:
  Trait trait_;
};

// Writes rows of values as the codes y, and whatever scales the call has.
void write_codes(const Steps& steps, const std::vector<Floats>& rows);

void norm(const Steps& steps);
void norm_backward(const Steps& steps);
void norm_linear(const Steps& steps);  // and its backward pass, if the call has dy
void quantize(const Steps& steps);
void dequantize(const Steps& steps);
void log_softmax(const Steps& steps);
void log_softmax_backward(const Steps& steps);
void cross_entropy(const Steps& steps);
void cross_entropy_backward(const Steps& steps);

}  // namespace impls::specimens
