#include "reference/description/option.h"

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {

Option Option::flag(std::string name, bool fallback) {
  return {.name = std::move(name), .kind = Kind::flag, .fallback = fallback ? "true" : "false"};
}

Option Option::number(std::string name, double fallback, double least, double most) {
  return {.name = std::move(name), .kind = Kind::number, .fallback = to_text(fallback), .least = least, .most = most};
}

Option Option::integer(std::string name, double fallback, double least, double most) {
  Option option = number(std::move(name), fallback, least, most);
  option.kind = Kind::integer;
  return option;
}

Option Option::choice(std::string name, std::vector<std::string> choices) {
  return {.name = std::move(name), .kind = Kind::choice, .fallback = choices.front(), .choices = std::move(choices)};
}

Option Option::type(std::string name, std::vector<std::string> choices) {
  Option option = choice(std::move(name), std::move(choices));
  option.kind = Kind::type;
  return option;
}

Option Option::needs(std::string name) const { return changed(*this, &Option::feature, std::move(name)); }
Option Option::for_tensors() const { return changed(*this, &Option::told_to_kernels, false); }
Option Option::of(std::vector<std::string> tensors) const { return changed(*this, &Option::typed, std::move(tensors)); }

Option Option::only_if(std::function<bool(const Problem&)> condition) const {
  return changed(*this, &Option::applies, std::move(condition));
}

Option Option::also_called(std::vector<std::string> names) const {
  return changed(*this, &Option::aliases, std::move(names));
}

std::vector<std::string> Option::values() const {
  return kind == Kind::flag ? std::vector<std::string>{fallback, fallback == "true" ? "false" : "true"} : choices;
}

const std::string& Option::value_in(const Settings& settings) const {
  const auto setting = settings.find(name);
  return setting == settings.end() ? fallback : setting->second;
}

Option Option::on_request(const std::vector<std::string>& more) const {
  return changed(changed(*this, &Option::choices, choices + more), &Option::choices_on_request,
                 choices_on_request + more);
}

std::string Option::canonical(std::string_view value) const {
  if (kind == Kind::flag) return parse_flag(value) ? "true" : "false";
  if (kind == Kind::integer) {
    return std::to_string(parse_integer(value, static_cast<int64_t>(least), static_cast<int64_t>(most)));
  }
  if (kind == Kind::number) {
    const double parsed = parse_number(value);
    if (parsed < least || parsed > most) reject("{} is not between {} and {}", value, to_text(least), to_text(most));
    return to_text(parsed);
  }
  if (!contains(choices, value)) reject_name("value", value, choices);
  return std::string(value);
}

Option dy_option() {
  std::vector<std::string> choices(kOrdinaryDy.begin(), kOrdinaryDy.end());
  choices.insert(choices.end(), kHardDy.begin(), kHardDy.end());
  return Option::choice("dy", std::move(choices)).for_tensors();
}

}  // namespace normcheck
