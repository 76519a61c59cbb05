#include "reference/description/contract.h"

#include <array>
#include <variant>

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

struct Field {
  std::string_view name;
  std::variant<int64_t Contract::*, bool Contract::*, Rounding Contract::*> member;
};

const std::array kFields = std::to_array<Field>({
    {"lanes", &Contract::lanes},
    {"depth", &Contract::depth},
    {"batch_depth", &Contract::batch_depth},
    {"rsqrt_ulps", &Contract::rsqrt_ulps},
    {"exp_ulps", &Contract::exp_ulps},
    {"log_ulps", &Contract::log_ulps},
    {"tanh_ulps", &Contract::tanh_ulps},
    {"welford", &Contract::welford},
    {"shifted", &Contract::shifted},
    {"online", &Contract::online},
    {"lse_formed", &Contract::lse_formed},
    {"max_differentiated", &Contract::max_differentiated},
    {"product_rounded", &Contract::product_rounded},
    {"gradient_rounded", &Contract::gradient_rounded},
    {"xhat_rounded", &Contract::xhat_rounded},
    {"logp_rounded", &Contract::logp_rounded},
    {"residual_rounded", &Contract::residual_rounded},
    {"gamma_rounded", &Contract::gamma_rounded},
    {"y_rounded", &Contract::y_rounded},
    {"steps_rounded", &Contract::steps_rounded},
    {"eager", &Contract::eager},
    {"tf32", &Contract::tf32},
    {"sum_bits", &Contract::sum_bits},
    {"promote_every", &Contract::promote_every},
    {"split_k", &Contract::split_k},
    {"atomics", &Contract::atomics},
    {"winograd", &Contract::winograd},
    {"repeatable", &Contract::repeatable},
    {"batch_invariant", &Contract::batch_invariant},
});

struct Preset {
  std::string_view name;
  std::string_view fields;
};

constexpr std::array kPresets = std::to_array<Preset>({
    {"default", ""},
    {"llama", "xhat_rounded=true,gradient_rounded=true"},
    {"gemma", "xhat_rounded=false,gamma_rounded=false"},
    {"tensor_cores", "sum_bits=24"},
    {"hopper_fp8", "sum_bits=13"},
});

void read(std::string_view text, int64_t& count) { count = parse_integer(text, 1, Contract::kUnlimited); }
void read(std::string_view text, bool& flag) { flag = text.empty() || parse_flag(text); }
void read(std::string_view text, Rounding& rounding) { read(text, rounding.emplace()); }

std::string written(int64_t count) { return std::to_string(count); }
std::string written(bool flag) { return flag ? "true" : "false"; }
std::string written(Rounding rounding) { return written(rounding.value_or(false)); }

void set_field(Contract& contract, const Setting& setting) {
  const Field* field = find_named(kFields, setting.key);
  if (field == nullptr) {
    std::vector<std::string> names = names_of(kFields);
    for (const Preset& preset : kPresets) names.emplace_back(preset.name);
    reject_name("contract field", setting.key, names);
  }
  at(field->name, [&] { std::visit([&](auto member) { read(setting.value, contract.*member); }, field->member); });
}

}  // namespace

Tightening depth_tightening() {
  return {"depth=16", "depth=32", "depth=64", "depth=256", "lanes=64", "lanes=32", "lanes=16", "lanes=8", "lanes=4"};
}

Tightening batch_depth_tightening() { return {"batch_depth=64", "batch_depth=1024"}; }

Tightening tightening_of(Rounding Contract::*rounding) {
  const Field& field = *std::ranges::find(kFields, decltype(Field::member)(rounding), &Field::member);
  return {fmt::format("{}=false", field.name), fmt::format("{}=true", field.name)};
}

Contract Contract::parse(std::string_view text) {
  Contract contract;
  for (const std::string& part : split(text, ',')) {
    const Preset* preset = find_named(kPresets, part);
    for (const std::string& field : split(preset != nullptr ? preset->fields : part, ',')) {
      set_field(contract, split_setting(field));
    }
  }
  if (contract.winograd > kLargestTile)
    reject("winograd: it is the number of results along a tile, as the 4 of F(4x4, 3x3), and at most {}", kLargestTile);
  return contract;
}

std::optional<Rounding> Contract::flag(std::string_view name) const {
  const Field* field = find_named(kFields, name);
  if (field == nullptr || std::holds_alternative<int64_t Contract::*>(field->member)) return std::nullopt;
  return std::visit([&](auto member) { return Rounding(this->*member); }, field->member);
}

Rounding Contract::*Contract::rounding_named(std::string_view name) {
  std::vector<std::string> names;
  for (const Field& field : kFields) {
    const auto* member = std::get_if<Rounding Contract::*>(&field.member);
    if (member != nullptr && names.emplace_back(field.name) == name) return *member;
  }
  reject_name("rounding", name, names);
}

std::string Contract::text() const {
  const Contract defaults;
  std::vector<std::string> parts;
  for (const Field& field : kFields) {
    const auto add = [&](auto member) {
      if (this->*member != defaults.*member) parts.push_back(fmt::format("{}={}", field.name, written(this->*member)));
    };
    std::visit(add, field.member);
  }
  return parts.empty() ? "default" : join(parts, ",");
}

std::vector<Contract> Contract::settled(const OpenRoundings& open_roundings) const {
  std::vector<Contract> all = {*this};
  all[0].repeatable = all[0].batch_invariant = false;  // they have no part in a bound
  for (const auto rounding : open_roundings) {
    if ((this->*rounding).has_value()) continue;
    for (size_t i = 0, count = all.size(); i < count; ++i) {
      all[i].*rounding = false;
      all.push_back(all[i]);
      all.back().*rounding = true;
    }
  }
  return all;
}

}  // namespace normcheck
