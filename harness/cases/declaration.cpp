#include "harness/cases/declaration.h"

#include "harness/cases/region.h"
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

void check_type(const Operator& op, const Setting& setting) {
  if (setting.value.empty()) reject("{0} needs a type, as in {0}=f32", setting.key);
  if (const Option* option = option_for_type_of(op, setting.key)) {
    at(setting.key, [&] { return option->canonical(setting.value); });
    return;
  }
  const Tensor& tensor = require_named(possible_tensors(op), "tensor", setting.key);
  if (!tensor.is_output || !holds_floats(tensor)) {
    reject("the type of {} cannot be chosen; to take only some dtypes, declare where dtype==...", tensor.name);
  }
  if (!contains(kFloatTypes, setting.value)) reject_name("type of " + tensor.name, setting.value, kFloatTypes);
}

// The part in its one spelling.
std::string checked_part(std::string Declaration::*field, const std::string& part, const Operator& op) {
  static const std::vector<std::string> known_features = features();
  const Setting setting = split_setting(part);
  if (field == &Declaration::options) {
    const Option& option = require_named(op.options, "option", setting.key);
    return option.name + "=" + at(option.name, [&] { return option.canonical(setting.value); });
  }
  if (field == &Declaration::types) {
    check_type(op, setting);
    return setting.key + "=" + setting.value;
  }
  if (field == &Declaration::where) Region(part, op);
  if (field == &Declaration::supports && !contains(known_features, part)) reject_name("feature", part, known_features);
  if (field == &Declaration::overwrites) require_tensor(op, part, false);
  if (field == &Declaration::accumulates && !holds_floats(require_tensor(op, part, true))) {
    reject("{} holds codes, which cannot be added to", part);
  }
  return part;
}

bool makes_sense_for_any(std::string Declaration::*field, const std::string& part,
                         const std::vector<const Operator*>& ops) {
  return std::any_of(operators().begin(), operators().end(), [&](const Operator& op) {
    const auto is_related = [&](const Operator* other) { return &forward_pass(*other) == &forward_pass(op); };
    try {
      return std::any_of(ops.begin(), ops.end(), is_related) && !checked_part(field, part, op).empty();
    } catch (const InputError&) {
      return false;
    }
  });
}

std::string checked_list(std::string Declaration::*field, const std::string& list, const Operator& op,
                         const std::vector<const Operator*>& ops) {
  if (field == &Declaration::contract) return list.empty() ? "" : Contract::parse(list).text();
  std::vector<std::string> parts;
  for (const std::string& part : split(list, ',')) {
    try {
      if (!part.empty()) parts.push_back(checked_part(field, part, op));
    } catch (const InputError&) {
      if (!makes_sense_for_any(field, part, ops)) throw;
    }
  }
  return join(parts, ",");
}

}  // namespace

Declaration Declaration::checked(const Operator& op, const std::vector<const Operator*>& ops,
                                 std::string_view prefix) const {
  Declaration result;
  for (const DeclarationField& field : kDeclarationFields) {
    result.*field.text = at(fmt::format("{}{}", prefix, field.name),
                            [&] { return checked_list(field.text, this->*field.text, op, ops); });
  }
  return result;
}

Declaration Declaration::with(const Declaration& more) const {
  Declaration result = *this;
  if (!more.contract.empty()) result.contract.clear();
  for (const DeclarationField& field : kDeclarationFields) {
    std::string& text = result.*field.text;
    text += (text.empty() || (more.*field.text).empty() ? "" : ",") + more.*field.text;
  }
  return result;
}

Settings Declaration::built_in(const Operator& op) const {
  Settings settings;
  for (const std::string& part : split(options, ',')) settings[split_setting(part).key] = split_setting(part).value;
  for (const std::string& part : split(types, ',')) {
    const Setting setting = split_setting(part);
    if (const Option* option = option_for_type_of(op, setting.key)) settings[option->name] = setting.value;
  }
  return settings;
}

std::string Declaration::missing_feature(const Problem& problem) const {
  for (const Option& option : problem.op().options) {
    if (!problem.sets(option.name) || option.feature.empty() || lists(supports, option.feature)) continue;
    if (!built_in(problem.op()).contains(option.name)) return option.feature;
  }
  return "";
}

bool Declaration::asks_for(const Tensor& output) const { return owes(output) || lists(supports, kAnyOptionalOutputs); }

bool Declaration::owes(const Tensor& output) const { return output.feature.empty() || lists(supports, output.feature); }

Tensors Declaration::outputs(const Problem& problem) const {
  Tensors tensors = problem.op().tensors(problem);
  std::erase_if(tensors, [&](const Tensor& tensor) { return !tensor.is_output || !asks_for(tensor); });
  for (const std::string& part : split(types, ',')) {
    const Setting setting = split_setting(part);
    Tensor* tensor = find_named(tensors, setting.key);
    if (tensor != nullptr && holds_floats(*tensor) && option_for_type_of(problem.op(), tensor->name) == nullptr) {
      tensor->format = &format(setting.value);
    }
  }
  return tensors;
}

std::string undeclared(std::string_view feature) {
  return feature.empty() ? "" : fmt::format("does not declare {}", feature);
}

bool lists(std::string_view field, std::string_view part) {
  for (size_t start = 0, end = 0; start < field.size(); start = end + 1) {
    end = std::min(field.find(',', start), field.size());
    if (field.substr(start, end - start) == part) return true;
  }
  return false;
}

}  // namespace normcheck
