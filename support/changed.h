#pragma once

#include <utility>

namespace normcheck {

// A copy with another value in one field. Descriptions are built up in such steps.
template <class Whole, class Field>
Whole changed(Whole whole, Field Whole::*field, Field value) {
  whole.*field = std::move(value);
  return whole;
}

}  // namespace normcheck
