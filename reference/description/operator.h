#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "reference/description/contract.h"
#include "reference/description/option.h"
#include "reference/description/problem.h"
#include "reference/description/recordings.h"
#include "reference/description/reference.h"
#include "reference/description/tensor.h"
#include "reference/exact/exact.h"

namespace normcheck {

namespace formula {
struct Formula;
struct Mutation;
}  // namespace formula

// Which of a formula's references is meant.
struct Evaluation {
  bool is_exact = false;
  const formula::Mutation* mutation = nullptr;
};

// One size of a problem.
struct Dimension {
  std::string name;
  int64_t least = 1;
  int64_t step = 1;  // the size is a multiple of this
  int64_t most = Contract::kUnlimited;
  std::string divisor;        // an option of which the size is a multiple too
  bool folds = false;         // in tensors that a user has, it stands for any number of dimensions
  Shape blocks;               // the numbers by which a formula divides it, where it sizes an input
  bool is_indexed = false;    // an input has indices into it
  bool is_split = false;      // an input has offsets that cut it into parts
  bool counts_parts = false;  // it sizes such an input

  // The same with the value of that option in its step. Throws InputError.
  [[nodiscard]] Dimension under(const Options& options, const Settings& settings) const;
  // The least size that it can have from `size` on, or else the largest.
  [[nodiscard]] int64_t next_from(int64_t size) const {
    return std::min((std::max(size, least) + step - 1) / step, most / step) * step;
  }
};

// A step of a formula that makes NaN of numbers, as the logarithm of a negative one does.
struct UndefinedStep {
  [[nodiscard]] std::string text() const {
    return place + " is undefined" + (inputs.empty() ? "" : " for some values of " + join(inputs, " and "));
  }

  size_t index;                     // tells it from the other steps
  std::string place;                // "log in line 6 of the formula (y = log(x))"
  std::vector<std::string> inputs;  // that it depends on
};

// What a case may narrow an input of a user's formula to, from the widest on: positive, between 0 and 1, or above 1.
inline const std::vector<std::string> kDomains = {"declared", "positive", "unit", "above_one"};
inline std::string domain_option(const std::string& input) { return input + "_domain"; }

// The name of a user's formula ends in a dash and a hash.
inline std::string without_hash(const std::string& name) { return name.substr(0, name.find('-')); }

// All that the harness and Python know of an operator.
struct Operator {
  std::string name;
  std::string forward;  // of a backward pass: the operator whose gradient it is
  std::vector<std::string> dtypes;
  // Those among them that a sweep must name, and that go only to kernels whose `supports` lists them.
  std::vector<std::string> dtypes_on_request;
  // A case's shape gives their sizes, in this order. Under takes_any_rank it is folded into rows and cols.
  std::vector<Dimension> dimensions;
  size_t row_dimensions = 1;  // so many of the first count the rows, which the reference takes one at a time
  Options options;
  std::function<Tensors(const Problem&)> tensors;
  std::function<std::unique_ptr<Reference>(const Problem&, const Contract&, Inputs&, const Evaluation&)> make_reference;
  // The roundings that change this problem's answer, and that a contract may leave open.
  std::function<OpenRoundings(const Problem&)> open_roundings;
  // Throws InputError for options that do not go together.
  std::function<void(const Problem&)> check;
  // Raises sizes that do not go together. It may be empty.
  std::function<Shape(Shape)> fitted;
  // The size of an axis that is an expression of the dimensions.
  std::function<int64_t(const std::string&, const Shape&)> size_of;
  // Whether the outputs of one row depend on the other rows.
  std::function<bool(const Problem&)> couples_rows;
  // The fields of a contract that bear on this problem's bound, beside those of its open_roundings.
  std::function<std::vector<Tightening>(const Problem&)> tightenings;

  std::vector<std::string> by_position;  // the tensors and options of the usual call, as in (x, gamma, eps)
  // Of a backward pass: the options under which it needs nothing that the forward pass saved, and what autograd rounds.
  std::string recomputing;
  std::string autograd_contract;
  bool is_layer = false;  // models have it as a module whose parameters are its weights
  bool takes_any_rank = false;
  bool takes_masks = false;  // it takes logits, among which minus infinity is ordinary

  std::string formula;                         // the text of its file
  std::shared_ptr<Recordings> recordings;      // null unless it leaves something to Python code. Both passes share it
  std::vector<std::string> overwrites;         // the inputs that its own code writes to
  Shape blocks;                                // the whole numbers in its lines that may be the size of a block
  bool follows_answers = false;                // its reference may go on with a kernel's own order of near ties
  bool guards_masks = false;                   // it looks for minus infinity, or takes a maximum off exponents
  decltype(make_reference) saver;              // of a backward pass: its outputs are the saved inputs
  std::function<double(const Problem&)> work;  // about how many operations its reference takes
  std::shared_ptr<const formula::Formula> lines;
  // Whether its graph has a part of this form; see Mutation::Rule.
  std::function<bool(const Problem&, const std::string& pattern)> has_form;
  // The step from which a NaN reaches an output, if there is one. It may be empty.
  std::function<std::optional<UndefinedStep>(const Problem&, Inputs&)> undefined;
  std::function<std::vector<std::string>(const Problem&, Inputs&)> logits;  // the inputs that become exponents
  mutable std::map<std::string, Tensors, std::less<>> known_tensors;        // what possible_tensors has found, by dtype

  [[nodiscard]] std::string plain_name() const { return without_hash(name); }
};

inline std::unique_ptr<Reference> reference_for(const Problem& problem, const Contract& contract, Inputs& inputs,
                                                const Evaluation& how = {}) {
  return problem.op().make_reference(problem, contract, inputs, how);
}

inline const std::vector<std::string> kFloatTypes = {"f32", "bf16", "f16"};
inline const std::vector<std::string> kSameOrFloatTypes = {std::string(kSameType), "f32", "bf16", "f16"};

// Scores can be compared only under one version of the bounds.
inline constexpr int kBoundsVersion = 2;

// Every contract without open choices that `contract` admits for this problem. Meeting one of them is enough.
std::vector<Contract> settled_contracts(const Problem& problem, const Contract& contract);

// A list, since to record a case may add a formula while a loop goes over them.
const std::list<Operator>& operators();
// Adds one to those, with the options that all have. Throws InputError if its name is taken.
const Operator& add_operator(Operator op);
// Takes back those that were added after there were so many. Nothing may refer to them any more.
void keep_operators(size_t count);
// A plain name stands for the last formula that has it. Throws InputError for an unknown name.
const Operator& find_operator(std::string_view name);
// The forward pass of a backward one, and else the operator itself.
const Operator& forward_pass(const Operator& op);
// Null if it has none.
const Operator* backward_pass(const Operator& op);
// Each input and each output that the operator has under any options, as its smallest example with them has it.
const Tensors& possible_tensors(const Operator& op, std::string_view dtype = "");
// A kernel that supports this gets tensors in the case's own rank. With the second it does too, and in any strides.
inline constexpr std::string_view kAnyRank = "nd";
inline constexpr std::string_view kAnyStrides = "any_strides";
// A kernel that supports this makes of its dense inputs the view that the option `view` names. Python's do.
inline constexpr std::string_view kViews = "views";
// A kernel that supports this is offered each optional output, and is judged on those that it writes.
inline constexpr std::string_view kAnyOptionalOutputs = "optional_outputs";
// Every name that a kernel's `supports` may list.
std::vector<std::string> features();

}  // namespace normcheck
