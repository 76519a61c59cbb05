#pragma once

#include "reference/formats/format.h"

namespace normcheck::formula {

// One way in which a kernel may differ from its formula. It explains a failure if the kernel fits the formula so
// changed.
struct Variation {
  enum class Kind {
    none,
    narrow,      // the line's results are stored in `type`
    tf32,        // its products are taken in TF32
    short_sum,   // its sums stop at the last multiple of `number`; with a negative one, after so many terms
    divisor,     // its means divide by the count plus `number`
    other_gelu,  // it has the exact GELU for that with tanh, or the other way round
    cut_sums,    // no gradient passes through its reductions
    cut,         // nor through the name at `column`
    constant,    // the number or the option at `column` is `number`
  };

  Kind kind = Kind::none;
  int line = 0;
  int column = 0;
  double number = 0;
  const Format* type = nullptr;
};

}  // namespace normcheck::formula
