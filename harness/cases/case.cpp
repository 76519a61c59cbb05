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

SharedInputs find_saved(const std::string& hash, const std::vector<SharedInputs>& at_hand) {
  for (const SharedInputs& saved : at_hand) {
    if (saved && saved->hash == hash) return saved;
  }
  reject("its saved inputs are not at hand; name their suite with --from, or their model with --impl");
}

Case from_parts(const std::vector<std::string>& parts, const std::vector<SharedInputs>& at_hand) {
  if (parts.size() < 3)
    reject("a case id is OPERATOR/DTYPE/SHAPE and then more, as in layer_norm/f32/4x768/offset=100/seed=1");
  const Operator& op = find_operator(parts[0]);
  std::optional<InputKind> inputs;
  Settings settings;
  const std::span<const Family> all_families = families();
  for (size_t i = 3; i < parts.size(); ++i) {
    const auto [key, value] = split_setting(parts[i]);
    // A formula's option may be named as a family is, and then comes after the case's own.
    if (find_named(all_families, key) != nullptr && !(inputs && find_named(op.options, key) != nullptr)) {
      if (inputs) reject("it has two input families, {} and {}", inputs->family->name, key);
      inputs = InputKind::parse(parts[i]);
    } else if (key != "seed" && key != "saved" && find_named(op.options, key) == nullptr) {
      reject_part(op, key);
    } else if (value.empty()) {
      reject("{0} needs a value, as in {0}=...", key);
    } else if (!settings.emplace(key, value).second) {
      reject("it sets {} twice", key);
    }
  }
  const auto seed = settings.extract("seed");
  const auto saved = settings.extract("saved");
  const Problem problem(op, parts[1], parse_shape(parts[2]), settings);
  for (const auto& setting : settings) {
    const Option& option = *find_named(op.options, setting.first);
    if (option.applies != nullptr && !option.applies(problem))
      reject("{} has no effect beside the other options", option.name);
  }
  return {problem, inputs.value_or(InputKind()), seed ? parse_seed(seed.mapped()) : 1,
          saved ? find_saved(saved.mapped(), at_hand) : nullptr};
}

}  // namespace

Case::Case(Problem problem, InputKind inputs, uint64_t seed, SharedInputs saved)
    : problem_(std::move(problem)), inputs_(inputs), seed_(seed), saved_(std::move(saved)) {
  id_ = fmt::format("{}/{}/{}/{}", problem_.op().name, problem_.dtype().name, fmt::join(problem_.shape(), "x"),
                    inputs_.text());
  if (saved_) id_ += "/saved=" + saved_->hash;
  for (const auto& [option, value] : problem_.settings()) id_ += fmt::format("/{}={}", option, value);
  id_ += fmt::format("/seed={}", seed_);
  for (const Tensor& tensor : saved_ ? tensors() : Tensors()) {
    const SavedTensor* given = tensor.is_output ? nullptr : find_named(saved_->tensors, tensor.name);
    if (given != nullptr && given->elements() != tensor.rows * tensor.cols) {
      reject("{} is {}, but {} is due", tensor.name, given->text(), shape_text(tensor.flat_shape()));
    }
  }
}

std::string Case::inputs_text() const {
  if (!saved_) return inputs_.text();
  if (saved_->tensors.empty()) return "saved";
  const Tensors all = tensors();
  const auto takes_family = [&](const Tensor& tensor) {
    return !tensor.is_output && !tensor.fill && find_named(saved_->tensors, tensor.name) == nullptr;
  };
  return std::any_of(all.begin(), all.end(), takes_family) ? inputs_.text() : "saved";
}

Case Case::parse(std::string_view id, const std::vector<SharedInputs>& at_hand) {
  return at(fmt::format("case '{}'", id.substr(0, 200)), [&] { return from_parts(split(id, '/'), at_hand); });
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
