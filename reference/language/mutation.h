#pragma once

#include "reference/graph/graph.h"

namespace normcheck::formula {

// One way in which a kernel may differ from its formula. It explains a failure if the kernel fits the formula so
// changed.
struct Mutation {
  enum class Kind {
    none,
    narrow,          // the result of the call at `column`, or with 0 of each call, is rounded by `rounding`; or with a
                     // `name`, that of this function within the calls
    operands,        // so are the operands of its products
    inputs,          // so is the input `name`, or each if that is empty; and so are the outputs if `number` is 1
    throughout,      // so are the inputs and the result of each call
    short_sum,       // its sums stop at the last multiple of `number`; with a negative one, after so many terms
    divisor,         // its means divide by the count plus `number`
    other_gelu,      // it has the exact GELU for that with tanh, or the other way round
    cut_sums,        // no gradient passes through its reductions
    cut,             // nor through the name at `column`
    constant,        // the number or the option at `column` is `number`
    split,           // its products in 16 bits are taken as `split` says
    tanh,            // the result of each tanh is rounded by `rounding`, or is off by the factor `number`
    tanh_of,         // its argument a has `number` times a, or with a `column` of 3 times a^3, added to it
    rules,           // see Rule
    rules_by_hand,   // the same, but a backward pass takes the changed values into the gradient of the right formula
    narrow_rows,     // its sums along rows are added up as `order` says; or with no block, in any order in its type
    narrow_columns,  // or those over rows
  };

  // Whatever has the form of the pattern is replaced. Both are in the language, and any name in the pattern stands for
  // a term. If it has at(...) around a part, only that part is replaced, wherever it is used. The replacement may also
  // name the `axis` of the pattern's sums, and the number `n` of their terms.
  struct Rule {
    std::string pattern;
    std::string replacement;
  };

  // Split-K: stretches of the terms, each a multiple of `step` long.
  struct Split {
    int64_t parts = 0;
    int64_t step = 1;
    bool rounds_parts = false;
    bool rounds_totals = false;
  };

  [[nodiscard]] bool is(Kind asked, int in_line) const { return kind == asked && (line == in_line || line == 0); }
  [[nodiscard]] bool may_imitate() const { return makes_roundings || !rounding.empty() || !rules.empty(); }
  // These really round: by `rounding`, and to the term's own type if it `makes_roundings`.
  [[nodiscard]] Term narrowed(Term x) const;
  [[nodiscard]] Term as_stored(Term x) const;

  Kind kind = Kind::none;
  int line = 0;  // 0 for each
  int column = 0;
  double number = 0;
  std::string rounding;  // a function of the table, such as as_bf16
  std::string name;
  bool makes_roundings = false;  // each result in 16 bits is really rounded, which a formula otherwise only permits
  bool spares_gradients =
      false;  // autograd rounds that of each rounded value too, and a written backward pass need not
  Split split;
  std::vector<Rule> rules;
  NarrowOrder order;
};

}  // namespace normcheck::formula
