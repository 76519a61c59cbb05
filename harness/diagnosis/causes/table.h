// A cause is tested, not guessed: the reference is made to go wrong in the way that it says, and the kernel's
// output must then pass against that.
#pragma once

#include "harness/diagnosis/causes/call_tensors.h"
#include "reference/language/formula.h"
#include "reference/language/mutation.h"

namespace normcheck {

// A row of the failing output, or all of a shared one, as a mutation predicts it.
struct PredictedRow {
  int64_t row;
  std::vector<double> value;
  std::vector<double> error;
  std::vector<double> allowance;
};

// How a habit shows that cannot be imitated, since its order of work or its table of values is not known.
struct Noise {
  // The root mean square of the errors over the bounds of the habit's contract lies between these.
  double least = 0;
  double most = 0;
  bool is_even = true;                   // and is much the same where those bounds are wide and where they are narrow
  bool has_coarse_zeros = false;         // a result near 0 is a difference of two larger numbers in 16 bits
  std::string widest;                    // the contract with any number of parts
  bool is_term_by_term = false;          // each term is a part, so that one gives the same bounds
  int64_t period = 0;                    // with which the errors' size repeats along the last axis
  std::vector<formula::Mutation> foils;  // smooth changes. Errors that follow them are a wrong constant, and no noise
};

class ErrorPattern;
using Applies = std::function<bool(const Problem&, std::string_view output)>;

// One way to go wrong. All of its parts are optional.
struct Mutation {
  // It is held against the pattern of the kernel's errors, since its bound admits any fault of their size.
  [[nodiscard]] bool is_habit() const { return imitation || noise; }
  // Elsewhere it changes nothing, and its parts are not called.
  [[nodiscard]] bool applies(const Problem& problem, std::string_view output) const;

  Settings options;
  std::string contract;  // fields that add to the kernel's
  std::optional<formula::Mutation> lines;
  std::function<void(const CallTensors&, std::string_view tensor, int64_t row, std::span<double>)> input;
  std::function<void(const CallTensors&, int64_t row, std::span<double>)> before_amax;
  std::function<void(const CallTensors&, PredictedRow&)> output;
  std::optional<formula::Mutation> imitation;        // whose values must have the kernel's very errors; see Likeness
  std::function<Mutation(const ErrorPattern&)> fit;  // gives the one that suits a case best, in its place
  std::optional<Noise> noise;                        // in the place of an imitation, where none can be made
  bool only_imitates = false;                        // and nothing is asked of its bounds
  int64_t least_cols = 0;                            // narrower rows would fit it whatever they hold
  bool saturates = true;
  bool overflows = false;           // just where it says, though a sound kernel might not
  bool may_leave_no_bound = false;  // so it fits if nothing speaks against it
  std::vector<Applies> conditions;
};
using Mutations = std::vector<Mutation>;

// What a cause with no imitation must show, besides that the kernel passes under it; see proof.h.
enum class Proof {
  none,
  no_gain,          // no constant gain or shift has the same errors
  scatter,          // it fits any small error, so several cases must show errors that vary from row to row
  of_rstd,          // no_gain, and each row has the errors that another rstd would give it
  scatter_of_rstd,  // both
  narrow_columns,   // adding up the rows in 16 bits, in some common order, has the same errors
};

// What a kernel that goes its own way on purpose would declare.
struct Remedy {
  std::string contract;
  std::string dtype;   // the only one in which that contract admits it; or empty
  std::string option;  // to which the kernel gives a value of its own
};

struct Cause {
  // It is a habit with a count, such as that of a sum's parts, and has noise for each count.
  [[nodiscard]] bool has_a_count() const {
    return std::ranges::any_of(mutations, [](const Mutation& one) { return one.noise.has_value(); });
  }

  std::string name;
  std::string text;
  Mutations mutations;  // any one of them will do
  bool loose = false;   // it gives a size for the error, not its value
  Remedy remedy;        // its mutations may each name a contract of their own instead
  Proof proof = Proof::none;
  std::string kind;       // of one that follows from a formula's text: a name that like ones of other lines share
  bool is_vague = false;  // it says how the output is wrong, but not why
};
using Causes = std::vector<Cause>;

// Those that any formula may have, from the specific to the general.
const Causes& causes();
// The same after those that follow from this formula's text, whose names are their texts.
const Causes& causes_for(const Operator& op);
// By its name or by its text. Throws InputError.
const Cause& cause_named(const Operator& op, std::string_view name);
// TF32 is no habit of a CPU.
bool suits(const Cause& cause, bool may_be_gpu);
// Before a formula is taken back.
void forget_causes(const Operator& op);

Causes causes_of_lines(const formula::Formula& formula, bool is_backward);
Causes input_causes();
Causes rounding_causes();
Causes gradient_causes();
Causes statistics_causes();
Causes softmax_causes();
Causes generic_causes();

// What the tables are written with.

using Rule = formula::Mutation::Rule;

// Parts of graphs.
inline constexpr const char* kRadicand = "mean(h * h) + eps";
inline constexpr const char* kCentredRadicand = "mean((x - m) * h) + eps";
inline constexpr const char* kCentre = "x - at(mean(x))";

Mutations only_if(const Applies& applies, Mutations mutations);
Causes only_if(const Applies& applies, Causes table);
// A widened bound admits any small error, so it shows too little where there are products too.
bool has_no_products(const Problem& problem, std::string_view output);
bool is_backward(const Problem& problem, std::string_view output);
// The kernel computes this other formula, and autograd gives its gradient.
Mutation with_rules(std::vector<Rule> rules);
// Its backward pass takes the other formula's values into the gradient of the right one.
Mutation with_values(std::vector<Rule> rules);
// The kernel makes the roundings that this contract admits, where the formula asks about the field.
Mutation with_habit(const std::string& field, const std::string& contract, bool spares_gradients = false);
Mutation with_input(std::string_view tensor, const std::function<double(double)>& change);
Mutation with_option(const std::string& option, const std::string& value);
Mutation with_output(std::vector<std::string_view> outputs,
                     const std::function<void(const CallTensors&, PredictedRow&)>& change);
Applies has_tensor(std::string_view name);

// One for bf16 and one for f16.
template <class Make>
Mutations in_16_bits(Make make) {
  return {make(format("bf16")), make(format("f16"))};
}

// How many of n terms a loop takes that loses a tail.
struct ShortCount {
  [[nodiscard]] int64_t of(int64_t n) const;
  // Of at most so many.
  [[nodiscard]] Applies loses_some_of(int64_t (Problem::*count)() const) const;
  // In the language: the terms, with zeros for those that are lost.
  [[nodiscard]] std::string taken_of(std::string_view terms) const;

  int64_t block = 1;       // it takes only whole ones; with 1, all but the last term
  bool takes_one = false;  // though that is not whole
  int64_t most = 0;        // if this is set, in the place of those
};
// Each common way to lose one.
std::vector<ShortCount> short_counts();

}  // namespace normcheck
