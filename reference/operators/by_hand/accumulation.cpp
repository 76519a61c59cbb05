#include "reference/operators/by_hand/accumulation.h"

#include "reference/operators/by_hand/bounded.h"

namespace normcheck {

void accumulate(std::span<const double> start, const Expected& added, const Format& type, const Contract& contract,
                int64_t terms, const std::function<void(const Expected&)>& use) {
  Bounded sum{view(added.value), view(added.error), view(added.allowance), added.status};
  if (type.bytes == 2) sum.may_round(type.grid());  // it may be stored before it is added
  // The start may lead the sum, and so pass through every addition and make an exact count inexact; and its own
  // addition.
  sum.error += (column_sum_error(contract, terms) + u) * (view(start).abs() + sum.value.abs());
  sum.value += view(start);
  use(sum.expected());
}

}  // namespace normcheck
