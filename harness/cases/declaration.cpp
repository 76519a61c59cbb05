#include "harness/cases/declaration.h"

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

const Option* option_for_type_of(const Operator& op, std::string_view tensor) {
  const auto found = std::find_if(op.options.begin(), op.options.end(),
                                  [&](const Option& option) { return contains(option.typed, tensor); });
  return found == op.options.end() ? nullptr : &*found;
}

const Tensor& require_tensor(const Operator& op, const std::string& name, bool is_output) {
  std::vector<std::string> names;
  for (const Tensor& tensor : possible_tensors(op)) {
    if (tensor.is_output == is_output && tensor.name == name) return tensor;
    if (tensor.is_output == is_output) names.push_back(tensor.name);
  }
  reject_name(fmt::format("{} of {},", is_output ? "output" : "input", op.name), name, names);
}

bool holds_floats(const Tensor& tensor) { return !tensor.coding && contains(kFloatTypes, tensor.format->name); }

void read_type(Declaration& declared, const Operator& op, const Setting& setting) {
  if (setting.value.empty()) reject("{0} needs a type, as in {0}=f32", setting.key);
  if (const Option* option = option_for_type_of(op, setting.key)) {
    declared.built_in[option->name] = at(setting.key, [&] { return option->canonical(setting.value); });
    return;
  }
  const Tensor& tensor = require_named(possible_tensors(op), "tensor", setting.key);
  if (!tensor.is_output || !holds_floats(tensor)) {
    reject("the type of {} cannot be chosen; to take only some dtypes, declare where dtype==...", tensor.name);
  }
  if (!contains(kFloatTypes, setting.value)) reject_name("type of " + tensor.name, setting.value, kFloatTypes);
  declared.output_types[setting.key] = setting.value;
}

using TextField = std::string DeclarationText::*;

// Adds one part of a list to the declaration, and returns it in its one spelling.
std::string read_part(Declaration& declared, TextField field, const std::string& part, const Operator& op) {
  const Setting setting = split_setting(part);
  if (field == &DeclarationText::options) {
    const Option& option = require_named(op.options, "option", setting.key);
    const std::string value = at(option.name, [&] { return option.canonical(setting.value); });
    return option.name + "=" + (declared.built_in[option.name] = value);
  }
  if (field == &DeclarationText::types) {
    read_type(declared, op, setting);
    return setting.key + "=" + setting.value;
  }
  if (field == &DeclarationText::where) {
    declared.domain.add(part, op);
  } else if (field == &DeclarationText::supports) {
    static std::vector<std::string> known;
    if (!contains(known, part)) known = features();  // operators may have been added
    if (!contains(known, part)) reject_name("feature", part, known);
    declared.supports.push_back(part);
  } else if (field == &DeclarationText::overwrites) {
    declared.overwrites.push_back(require_tensor(op, part, false).name);
  } else {
    if (!holds_floats(require_tensor(op, part, true))) reject("{} holds codes, which cannot be added to", part);
    declared.accumulates.push_back(part);
  }
  return part;
}

bool makes_sense_for_any(TextField field, const std::string& part, const std::vector<const Operator*>& ops) {
  return std::ranges::any_of(operators(), [&](const Operator& op) {
    const auto is_related = [&](const Operator* other) { return &forward_pass(*other) == &forward_pass(op); };
    try {
      Declaration unused;
      return std::ranges::any_of(ops, is_related) && !read_part(unused, field, part, op).empty();
    } catch (const InputError&) {
      return false;
    }
  });
}

std::string read_list(Declaration& declared, TextField field, const std::string& list, const Operator& op,
                      const std::vector<const Operator*>& others) {
  if (field == &DeclarationText::contract) return (declared.contract = Contract::parse(list)).text();
  std::vector<std::string> parts;
  for (const std::string& part : split(list, ',')) {
    try {
      if (!part.empty()) parts.push_back(read_part(declared, field, part, op));
    } catch (const InputError&) {
      if (!makes_sense_for_any(field, part, others + std::vector{&op})) throw;
    }
  }
  return join(parts, ",");
}

}  // namespace

DeclarationText DeclarationText::with(const DeclarationText& more) const {
  DeclarationText result = *this;
  if (!more.contract.empty()) result.contract.clear();
  for (const DeclarationField& field : kDeclarationFields) {
    std::string& text = result.*field.text;
    text += (text.empty() || (more.*field.text).empty() ? "" : ",") + more.*field.text;
  }
  return result;
}

std::string DeclarationText::as_keywords() const {
  std::vector<std::string> fields;
  for (const DeclarationField& field : kDeclarationFields) {
    if (!(this->*field.text).empty()) fields.push_back(fmt::format("{}=\"{}\"", field.name, this->*field.text));
  }
  return join(fields, ", ");
}

Declaration Declaration::parse(const DeclarationText& text, const Operator& op,
                               const std::vector<const Operator*>& others, std::string_view prefix) {
  Declaration declared{.domain = Region::of_sizes(op)};
  for (const DeclarationField& field : kDeclarationFields) {
    declared.text.*field.text = at(fmt::format("{}{}", prefix, field.name),
                                   [&] { return read_list(declared, field.text, text.*field.text, op, others); });
  }
  return declared;
}

std::vector<std::string> Declaration::missing_features(const Problem& problem) const {
  std::vector<std::string> missing;
  const auto need = [&](std::string_view feature) {
    if (!feature.empty() && !contains(supports, feature)) add_once(missing, std::string(feature));
  };
  if (contains(problem.op().dtypes_on_request, problem.dtype().name)) need(problem.dtype().name);
  for (const Option& option : problem.op().options) {
    if (!problem.sets(option.name) || built_in.contains(option.name)) continue;
    const std::string_view value = problem.text(option.name);
    need(contains(option.choices_on_request, value) ? value : option.feature);
  }
  return missing;
}

bool Declaration::asks_for(const Tensor& output) const {
  return owes(output) || contains(supports, kAnyOptionalOutputs);
}

bool Declaration::owes(const Tensor& output) const {
  return output.feature.empty() || contains(supports, output.feature);
}

Tensors Declaration::outputs(const Problem& problem) const {
  Tensors tensors = problem.op().tensors(problem);
  std::erase_if(tensors, [&](const Tensor& tensor) { return !tensor.is_output || !asks_for(tensor); });
  for (const auto& [name, type] : output_types) {
    if (Tensor* tensor = find_named(tensors, name); tensor != nullptr && holds_floats(*tensor))
      tensor->format = &format(type);
  }
  return tensors;
}

bool Declaration::keeps_rank(const Operator& op) const {
  return !op.takes_any_rank || contains(supports, kAnyRank) || contains(supports, kAnyStrides);
}

std::string undeclared(std::string_view feature) { return fmt::format("does not declare {}", feature); }

}  // namespace normcheck
