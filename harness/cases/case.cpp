#include "harness/cases/case.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

[[noreturn]] void reject_part(const Operator& op, std::string_view key) {
  reject_name(fmt::format("input family or option of {},", op.name), key,
              names_of(op.options) + names_of(families()) + std::vector<std::string>{"seed"});
}

Case from_parts(const std::vector<std::string>& parts) {
  if (parts.size() < 3)
    reject("a case id is OPERATOR/DTYPE/SHAPE and then more, as in layer_norm/f32/4x768/offset=100/seed=1");
  const Operator& op = find_operator(parts[0]);
  std::optional<InputKind> inputs;
  Settings settings;
  const std::span<const Family> all_families = families();
  for (size_t i = 3; i < parts.size(); ++i) {
    const auto [key, value] = split_setting(parts[i]);
    if (find_named(all_families, key) != nullptr) {
      if (inputs) reject("it has two input families, {} and {}", inputs->family->name, key);
      inputs = InputKind::parse(parts[i]);
    } else if (key != "seed" && find_named(op.options, key) == nullptr) {
      reject_part(op, key);
    } else if (value.empty()) {
      reject("{0} needs a value, as in {0}=...", key);
    } else if (!settings.emplace(key, value).second) {
      reject("it sets {} twice", key);
    }
  }
  const auto seed = settings.extract("seed");
  const Problem problem(op, parts[1], parse_shape(parts[2]), settings);
  for (const auto& setting : settings) {
    const Option& option = *find_named(op.options, setting.first);
    if (option.applies != nullptr && !option.applies(problem))
      reject("{} has no effect beside the other options", option.name);
  }
  return {problem, inputs.value_or(InputKind()), seed ? parse_seed(seed.mapped()) : 1};
}

}  // namespace

Case::Case(Problem problem, InputKind inputs, uint64_t seed)
    : problem_(std::move(problem)), inputs_(inputs), seed_(seed) {
  id_ = fmt::format("{}/{}/{}/{}", problem_.op().name, problem_.dtype().name, fmt::join(problem_.shape(), "x"),
                    inputs_.text());
  for (const auto& [option, value] : problem_.settings()) id_ += fmt::format("/{}={}", option, value);
  id_ += fmt::format("/seed={}", seed_);
}

Case Case::parse(std::string_view id) {
  return at(fmt::format("case '{}'", id.substr(0, 200)), [&] { return from_parts(split(id, '/')); });
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  at(fmt::format("shape '{}'", text), [&] {
    for (const std::string& size : split(lowercase(text), 'x'))
      shape.push_back(parse_integer(size, 0, int64_t{1} << 44));
    if (shape.empty()) reject("it needs sizes, as in 64x768");
  });
  return shape;
}

uint64_t parse_seed(std::string_view text) {
  return at("seed", [&] { return parse_integer(text, 0, int64_t{1} << 48); });
}

}  // namespace normcheck
