// A function in the simulation, where it meets a pole, the end of a range, a NaN or an infinity.
#include "reference/bounds/elementwise.h"
#include "support/vectorized.h"

namespace normcheck::formula {
namespace {

// Its error is only what underflow may add, as to exp(-inf). Where a formula tests for it, it means the zero.
bool is_surely_zero(Run x, int64_t at) { return x[kValue][at] == 0 && x.error_at(at) < 0x1p-100; }

// What the operands of one element bring.
struct Brought {
  void take(Run x, int64_t at) {
    is_reached = is_reached || x.state_at(at) >= kReached;
    has_nan = has_nan || std::isnan(x[kValue][at]);
    has_infinity = has_infinity || std::isinf(x[kValue][at]);
    has_zero = has_zero || x[kValue][at] == 0;
    is_open = is_open || std::isnan(x.error_at(at));
    has_sure_nan = has_sure_nan || x.state_at(at) >= kSurelyNan;
    are_sure = are_sure && (is_surely_zero(x, at) || (std::isinf(x[kValue][at]) && !is_open));
  }

  // Of a branch that a kernel may drop by multiplying by its mask, or by adding that.
  void take_masked(Run x, int64_t at, double result) {
    const double value = x[kValue][at];
    is_reached =
        is_reached || x.state_at(at) >= kReached || (!is_finite(value) && (value != -kInfinity || is_finite(result)));
  }

  // Of a result that is reached.
  [[nodiscard]] double state_of(double result, bool is_in_doubt) const {
    return std::isnan(result) && !is_in_doubt && (has_sure_nan || are_sure) ? kSurelyNan : kReached;
  }

  bool is_reached = false;
  bool has_nan = false;
  bool has_infinity = false;
  bool has_zero = false;
  bool is_open = false;
  bool has_sure_nan = false;
  bool are_sure = true;  // each is an infinity or a zero
};

// Near a tie, a rounding may go either way.
void allow_either_way(const Grid& grid, Run result, int64_t size, double* own) {
  for (int64_t i = 0; i < size; ++i) {
    const double value = result[kValue][i];
    const double carried = result[kWorst][i];
    const double reach = std::max(grid.round(value + carried) - value, value - grid.round(value - carried));
    own[i] = is_finite(value) ? std::max(own[i], reach) : own[i];
  }
}

// Multiplied out, (a - b) c has the terms a c and b c. Where they cancel, the error is at least their rounding, and so
// tells whether they may be beyond the range.
void allow_terms_to_overflow(double limit, Run result, int64_t size, double* own) {
  for (int64_t i = 0; i < size; ++i)
    own[i] = result[kWorst][i] > std::max(u * limit, std::abs(result[kValue][i])) ? kNaN : own[i];
}

}  // namespace

// At a pole, and beyond the range of a type, sound kernels differ.
NORMCHECK_VECTORIZED void Elementwise::add_own_of_edges(const Operands& operands, Run result, int64_t size,
                                                        double* __restrict own) const {
  if (function_.pole >= 0) {
    const Run x = operands[function_.pole];
    const bool may_be_zero = site_.facts_of(site_.node.operands[function_.pole]).low < kFlush;
    // At infinity, a step of Newton's method multiplies that by 0.
    for (int64_t i = 0; i < size; ++i)
      own[i] = (may_be_zero & (std::abs(x[kValue][i]) <= x.error_at(i))) | (std::abs(x[kValue][i]) == kInfinity)
                   ? kNaN
                   : own[i];
  }
  static const Grid kOfF32 = format("f32").grid();
  const Grid grid = function_.storing != Function::Storing::no ? grid_->grid() : kOfF32;
  const bool is_stored = function_.storing == Function::Storing::any_multiple;
  const double limit = rounds_ ? grid.highest * (1 + grid.epsilon / 4) : kInfinity;
  const auto share_of_error = static_cast<double>(grid.highest < 0x1p100);
  const double* values = result[kValue];
  const double* carried = result[kWorst];
  double* __restrict states = result[kState];
  for (int64_t i = 0; i < size; ++i) {
    const bool is_beyond = (std::abs(values[i]) + share_of_error * carried[i] >= limit) & is_finite(values[i]);
    const bool is_mask = values[i] + carried[i] < -limit / 2;
    states[i] = is_beyond & is_mask ? kMayBeMinusInfinity : 0;
    own[i] = is_beyond & !is_mask ? kNaN : own[i];
  }
  if (function_.storing == Function::Storing::the_value) allow_either_way(grid, result, size, own);
  if (may_be_regrouped_) allow_terms_to_overflow(limit, result, size, own);
  // What the result is off by is rounded as well.
  const double step = is_stored ? grid.epsilon / 2 : 2 * u;
  const double relative = rounds_ ? step : 0;
  const double least = is_stored ? grid.least / 2 : 0;
  for (int64_t i = 0; i < size; ++i) {
    const double underflow = std::min(least, std::abs(values[i]) + carried[i]) - std::min(least, std::abs(values[i]));
    own[i] += is_finite(values[i] + carried[i]) ? relative * carried[i] + underflow : 0;
  }
}

// Follows minus infinity in the place of each operand that it may stand for.
void Elementwise::settle_minus_infinity(const Operands& operands, Run result, int64_t at) const {
  const double value = result[kValue][at];
  for (unsigned chosen = 1; chosen < 1U << function_.arity; ++chosen) {
    std::array<double, 3> there{};
    bool may_be = true;
    for (size_t k = 0; k < there.size(); ++k) {
      const bool is_chosen = ((chosen >> k) & 1) != 0;
      may_be = may_be && (!is_chosen || operands[k].may_be_minus_infinity_at(at));
      there[k] = is_chosen ? -kInfinity : operands[k][kValue][at];
    }
    if (!may_be) continue;
    double other = 0;
    function_.value({{there.data(), &there[1], &there[2]}, 1, grid_}, &other);
    if (other == value) continue;
    if (other == -kInfinity && value < 0) {
      result[kState][at] = std::max(result[kState][at], kMayBeMinusInfinity);
    } else {
      result[kWorst][at] += is_finite(other) ? std::abs(other - value) : kNaN;
    }
  }
}

void Elementwise::settle_state(const Operands& operands, Run result, int64_t at) const {
  const double value = result[kValue][at];
  const bool is_in_doubt = function_.has_condition && operands[0].error_at(at) != 0;
  Brought brought;
  for (size_t k = function_.first_value(); k < function_.arity; ++k) {
    if (!function_.has_condition || is_in_doubt || (operands[0][kValue][at] > 0.5) == (k == 1)) {
      brought.take(operands[k], at);
    } else if (function_.name == "masked") {
      brought.take_masked(operands[k], at, value);
    }
  }
  // A kernel may skip what it would multiply by zero, and so lose a NaN. And another sound way to compute the formula
  // may avoid a NaN that it makes itself, as of 0 / 0.
  const bool may_lose_nan = brought.has_nan ? is_in_doubt || (brought.has_zero && function_.name == "mul")
                                            : std::isnan(value) && !is_centring_;
  double& worst = result[kWorst][at];
  if (brought.is_open || may_lose_nan) worst = kNaN;
  const bool makes_nan = std::isnan(value) && function_.kind != Function::Kind::choice;
  // Multiplied out, (a + b) times infinity may be the difference of two infinities.
  const bool may_cancel = may_be_regrouped_ && brought.has_infinity && std::isinf(value);
  const bool is_reached =
      brought.is_reached || makes_nan || may_cancel || (std::isnan(worst) && (brought.has_nan || brought.has_infinity));
  settle_minus_infinity(operands, result, at);
  if (function_.kind == Function::Kind::test) {
    if (brought.has_sure_nan && (brought.has_infinity || site_.node.operands.front() == site_.node.operands.back()))
      clear_errors(result.from(at), 1);
  } else if (is_reached) {
    result[kState][at] = brought.state_of(value, is_in_doubt);
  }
}

NORMCHECK_VECTORIZED void Elementwise::settle_states(const Operands& operands, Run result, int64_t size) const {
  for (int64_t i = 0; i < size && function_.kind == Function::Kind::test; ++i) {
    if (is_surely_zero(operands[0], i) && is_surely_zero(operands[1], i)) clear_errors(result.from(i), 1);
  }
  Scratch irregular;
  for (int64_t i = 0; i < size; ++i) irregular[i] = 0 * result[kValue][i];
  for (size_t k = 0; k < function_.arity; ++k) {
    for (int64_t i = 0; i < size; ++i) irregular[i] += 0 * operands[k][kValue][i];
    for (int64_t i = 0; i < size && operands[k].has_errors(); ++i) irregular[i] += operands[k][kState][i];
  }
  if (std::count(irregular.begin(), irregular.begin() + size, 0.0) == size) return;
  for (int64_t i = 0; i < size; ++i) {
    if (irregular[i] != 0) settle_state(operands, result, i);
  }
}

}  // namespace normcheck::formula
