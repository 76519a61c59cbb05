// The operator table.
#include <map>
#include <set>

#include "reference/description/operator.h"
#include "reference/operators/call_options.h"
#include "reference/operators/stock/stock.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

const Operator& add_to(std::list<Operator>& table, Operator op) {
  if (find_named(table, op.name) != nullptr) reject("there is an operator named {} already", op.name);
  return table.emplace_back(with_call_options(std::move(op)));
}

std::list<Operator>& registry() {
  static std::list<Operator> table = [] {
    std::list<Operator> all;
    for (Operator& op : stock_operators()) add_to(all, std::move(op));
    return all;
  }();
  return table;
}

// An output counts as a view only if it is one under all options.
void take_in(Tensors& tensors, const Tensor& tensor) {
  const auto is_it = [&](const Tensor& one) { return one.name == tensor.name && one.is_output == tensor.is_output; };
  const auto known = std::ranges::find_if(tensors, is_it);
  if (known == tensors.end()) return tensors.push_back(tensor);
  if (known->view_of != tensor.view_of) known->view_of.clear();
}

}  // namespace

const std::list<Operator>& operators() { return registry(); }

const Operator& add_operator(Operator op) { return add_to(registry(), std::move(op)); }

void keep_operators(size_t count) {
  while (registry().size() > count) registry().pop_back();
}

const Operator& find_operator(std::string_view name) {
  if (const Operator* op = find_named(operators(), name)) return *op;
  const auto last = std::ranges::find(operators().rbegin(), operators().rend(), name, &Operator::plain_name);
  return last != operators().rend() ? *last : require_named(operators(), "operator", name);
}

const Operator& forward_pass(const Operator& op) { return op.forward.empty() ? op : find_operator(op.forward); }

const Operator* backward_pass(const Operator& op) {
  const auto found = std::ranges::find(operators(), op.name, &Operator::forward);
  return found == operators().end() ? nullptr : &*found;
}

const Tensors& possible_tensors(const Operator& op, std::string_view dtype) {
  if (dtype.empty()) dtype = op.dtypes.front();
  Tensors& tensors = op.known_tensors[std::string(dtype)];
  if (!tensors.empty()) return tensors;
  // No tensor hangs on more than two options.
  std::vector<std::pair<std::string, std::string>> changes = {{op.options[0].name, op.options[0].fallback}};
  for (const Option& option : op.options) {
    // Tensors take long to work out, and of types only those of codes bring new ones.
    const bool shapes_tensors =
        (option.told_to_kernels || option.name == "stats") && option.choices != kSameOrFloatTypes;
    for (const std::string& value : option.values()) {
      if (value != option.fallback && !option.is_layout && shapes_tensors) changes.emplace_back(option.name, value);
    }
  }
  for (const auto& first : changes) {
    for (const auto& second : std::span(changes).subspan(&first - changes.data())) {
      try {
        for (const Tensor& tensor : op.tensors(Problem::example(op, dtype, {second, first}))) take_in(tensors, tensor);
      } catch (const InputError&) {
        continue;  // they do not go together
      }
    }
  }
  return tensors;
}

std::vector<std::string> features() {
  std::set<std::string> names = {std::string(kAnyOptionalOutputs), std::string(kAnyRank), "stats", "amax"};
  for (const Operator& op : operators()) {
    names.insert(op.dtypes_on_request.begin(), op.dtypes_on_request.end());
    for (const Option& option : op.options)
      names.insert(option.choices_on_request.begin(), option.choices_on_request.end());
    for (const Option& option : op.options) names.insert(option.feature);
  }
  names.erase("");
  return {names.begin(), names.end()};
}

std::vector<Contract> settled_contracts(const Problem& problem, const Contract& contract) {
  return contract.settled(problem.op().open_roundings != nullptr ? problem.op().open_roundings(problem)
                                                                 : OpenRoundings());
}

}  // namespace normcheck
