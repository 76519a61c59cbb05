// An explanation is tested, not guessed: the reference is made to go wrong in the way that it says, and the kernel's
// output must then pass against that.
#pragma once

#include "harness/diagnosis/explanations/call_tensors.h"

namespace normcheck {

// A row of the failing output, or all of a shared one, as a hypothesis predicts it.
struct PredictedRow {
  int64_t row;
  std::vector<double> value;
  std::vector<double> error;
  std::vector<double> allowance;
};

class ErrorPattern;

// One way to go wrong. All of its parts are optional.
struct Hypothesis {
  // It is held against the pattern of the kernel's errors, since its bound admits any fault of their size.
  [[nodiscard]] bool is_habit() const { return imitation || noise; }

  Settings options;
  std::string contract;  // fields that add to the kernel's
  std::function<void(const CallTensors&, std::string_view tensor, int64_t row, std::span<double>)> input;
  std::function<bool(const CallTensors&, Step, int64_t row, std::span<double>, std::span<const double> source)> step;
  std::function<void(const CallTensors&, PredictedRow&)> output;
  References::Make reference;                          // in the place of the operator's
  References::Make imitation;                          // whose values must have the kernel's very errors; see Likeness
  std::function<Hypothesis(const ErrorPattern&)> fit;  // gives the one that suits a case best, in its place
  std::optional<Noise> noise;                          // in the place of an imitation, where none can be made
  std::vector<References::Make> foils;                 // of that; see Variant
  bool only_imitates = false;                          // and nothing is asked of its bounds
  int64_t least_cols = 0;                              // narrower rows would fit it whatever they hold
  bool saturates = true;
  bool reads_filler = false;  // which leaves no bound, so it fits if nothing speaks against it
  // Elsewhere it changes nothing, and its parts are not called.
  std::function<bool(const Problem&, std::string_view output)> applies = [](const Problem&, std::string_view) {
    return true;
  };
};

using Hypotheses = std::vector<Hypothesis>;

// What an explanation with no imitation must show, besides that the kernel passes under it; see proof.h.
enum class Proof {
  none,
  no_gain,     // no constant gain or shift has the same errors
  scatter,     // it fits any small error, so several cases must show errors that vary from row to row
  narrow_sum,  // adding up the rows in 16 bits, in some common order, has the same errors
};

struct Explanation {
  // It is a habit with a count, such as that of a sum's parts, and has noise for each count.
  [[nodiscard]] bool has_a_count() const {
    return std::ranges::any_of(hypotheses, [](const Hypothesis& one) { return one.noise.has_value(); });
  }

  std::string name;
  std::string text;
  Hypotheses hypotheses;  // any one of them will do
  bool loose = false;     // it gives a size for the error, not its value
  Remedy remedy;          // its hypotheses may each name a contract of their own instead
  Proof proof = Proof::none;
};

using Explanations = std::vector<Explanation>;

// From the specific to the general.
const Explanations& explanations();
// Those, or for a formula its own and the generic ones, whose names are their texts.
const Explanations& explanations_for(const Operator& op);
// TF32 is no habit of a CPU.
bool suits(const Explanation& explanation, bool may_be_gpu);
// Before a formula is taken back.
void forget_explanations(const Operator& op);

Explanations generic_explanations();
Explanations input_explanations();
Explanations statistics_explanations();
Explanations gradient_explanations();
Explanations rounding_explanations();
Explanations softmax_explanations();

// What the tables are written with.
Explanations applying_if(bool (*applies)(const Problem&, std::string_view output), Explanations table);
// The kernel makes the roundings that this contract admits.
Hypothesis with_habit(const std::string& contract, bool spares_gradients = false);
Hypothesis with_input(std::string_view tensor, const std::function<double(double)>& change);
Hypothesis with_option(const std::string& option, const std::string& value);
Hypothesis with_output(std::vector<std::string_view> outputs,
                       const std::function<void(const CallTensors&, PredictedRow&)>& change);

// dx = rstd (g - c1 - xhat c2). This adds `first` times the one term to it, and `second` times the other.
void add_terms_of_dx(const CallTensors& call, PredictedRow& predicted, double first, double second);

// One for bf16 and one for f16.
template <class Make>
Hypotheses in_16_bits(Make make) {
  return {make(format("bf16").grid()), make(format("f16").grid())};
}

// How many of n terms a loop takes that loses a tail, for each common way to lose one.
std::vector<std::function<int64_t(int64_t)>> short_counts();

}  // namespace normcheck
