#pragma once

#include "reference/description/tensor.h"
#include "reference/exact/row.h"

namespace normcheck {

// Shows a row to Inputs::tap. The exact reference has no taps.
template <class S>
Row<S> tapped(Inputs& inputs, Step step, int64_t row, Row<S> values, const Array& source) {
  if constexpr (std::is_same_v<S, double>)
    inputs.tap(step, row, {values.data(), values.data() + values.size()}, span_of(source));
  return values;
}

}  // namespace normcheck
