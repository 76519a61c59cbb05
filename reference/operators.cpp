// The operator table.
#include <map>
#include <set>

#include "reference/norm/operators.h"
#include "reference/norm_linear/operators.h"
#include "reference/operator/operator.h"
#include "reference/quantize/operators.h"
#include "reference/softmax/operators.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

bool can_be_in_place(const Problem& problem) {
  if (!problem.sets("in_place")) return true;  // which has no effect either way, and is quicker to tell
  const Tensors tensors = problem.op().tensors(problem);
  return problem.integer("pad") == problem.integer("out_pad") &&
         std::any_of(tensors.begin(), tensors.end(), [&](const Tensor& output) {
           return !output.over.empty() && find_named(tensors, output.over)->format == output.format;
         });
}

// Every operator has these. They count elements.
Options layout_options() {
  return {Option::integer("pad", 0, 0, 0x1p32).needs("strides").for_tensors(),
          Option::integer("out_pad", 0, 0, 0x1p32).needs("strides").for_tensors(),
          Option::integer("misalign", 0, 0, 63).needs("misaligned").for_tensors(),
          Option::flag("in_place", false).needs("in_place").for_tensors().only_if(can_be_in_place)};
}

}  // namespace

const std::vector<Operator>& operators() {
  static const std::vector<Operator> table = [] {
    std::vector<Operator> all = {
        norm_operator("layer_norm"),
        norm_operator("rms_norm"),
        norm_backward_operator("layer_norm"),
        norm_backward_operator("rms_norm"),
        quantized_layer_norm_operator(),
        quantize_operator(),
        dequantize_operator(),
        log_softmax_operator(),
        log_softmax_backward_operator(),
        cross_entropy_operator(),
        cross_entropy_backward_operator(),
        norm_linear_operator(),
        norm_linear_backward_operator(),
    };
    for (Operator& op : all) op.options = op.options + layout_options();
    return all;
  }();
  return table;
}

const Operator& find_operator(std::string_view name) { return require_named(operators(), "operator", name); }

const Operator& forward_pass(const Operator& op) { return find_operator(op.name.substr(0, op.name.find("_backward"))); }

const Tensors& possible_tensors(const Operator& op) {
  static std::map<const Operator*, Tensors> found;
  Tensors& tensors = found[&op];
  if (!tensors.empty()) return tensors;
  // No tensor hangs on more than two options.
  std::vector<std::pair<std::string, std::string>> changes = {{op.options[0].name, op.options[0].fallback}};
  for (const Option& option : op.options) {
    for (const std::string& value : option.values()) changes.emplace_back(option.name, value);
  }
  for (const auto& first : changes) {
    for (const auto& second : changes) {
      try {
        for (const Tensor& tensor : op.tensors(Problem(op, op.dtypes.front(), {1}, {first, second}))) {
          const auto is_it = [&](const Tensor& one) {
            return one.name == tensor.name && one.is_output == tensor.is_output;
          };
          if (std::none_of(tensors.begin(), tensors.end(), is_it)) tensors.push_back(tensor);
        }
      } catch (const InputError&) {
        continue;  // they do not go together
      }
    }
  }
  return tensors;
}

std::vector<std::string> features() {
  std::set<std::string> names = {std::string(kAnyOptionalOutputs)};
  for (const Operator& op : operators()) {
    for (const Option& option : op.options) names.insert(option.feature);
    for (const Tensor& tensor : op.tensors(Problem(op, op.dtypes.front(), {1}, {}))) names.insert(tensor.feature);
  }
  names.erase("");
  return {names.begin(), names.end()};
}

std::vector<Contract> readings(const Problem& problem, const Contract& contract) {
  return contract.readings(problem.op().forks != nullptr ? problem.op().forks(problem) : Forks());
}

}  // namespace normcheck
