#include "reference/formula/graph.h"

#include <fmt/ranges.h>

#include <map>
#include <numeric>

#include "reference/formula/primitives/primitive.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

int category_of(const Format& type) { return &type == &boolean() ? 0 : is_float(type) ? 2 : 1; }

const Format& wider(const Format& a, const Format& b) {
  if (&a == &b) return a;
  if (category_of(a) != category_of(b)) return category_of(a) > category_of(b) ? a : b;
  return format(is_float(a) ? "f32" : "i64");
}

}  // namespace

const Format& boolean() {
  static const Format type = {"bool", Encoding::integer, 1, 0, 9, 8, 0, 1};
  return type;
}

std::vector<std::string> type_names() {
  return {"f32", "bf16", "f16", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "i8", "u8", "i64", "bool"};
}

const Format& type_named(std::string_view name) {
  if (!contains(type_names(), name)) reject_name("type", name, type_names());
  return name == "bool" ? boolean() : format(name);
}

int64_t elements_of(std::span<const int64_t> shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

void require_fair_size(const Shape& shape) {
  constexpr size_t kMostDimensions = 16;
  constexpr double kMostElements = 0x1p44;
  if (shape.size() > kMostDimensions) reject("a tensor has more than {} dimensions", kMostDimensions);
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 0));
  if (elements < 1 || elements > kMostElements)
    reject("a tensor of {} has {} elements", fmt::join(shape, "x"), elements < 1 ? "no" : "too many");
}

Term Graph::add(Node node) {
  if (nodes_.size() == kMostNodes) reject("the formula has more than {} steps", kMostNodes);
  require_fair_size(node.shape);
  if (node.primitive->only_selects) {
    node.is_exact = node.stored == nullptr && std::ranges::all_of(node.operands, &Node::is_exact);
    node.is_nonnegative = node.is_nonnegative || std::ranges::all_of(node.operands, &Node::is_nonnegative);
  }
  node.graph = this;
  node.index = nodes_.size();
  node.line = line;
  return &nodes_.emplace_back(std::move(node));
}

Term Graph::add_arithmetic(Node node) {
  if (is_float(*node.type)) node.stored = is_16_bits(*node.type) && rounds_steps ? node.type : eager_;
  return add(std::move(node));
}

// Tensors with dimensions come first, then those without, then plain numbers. A later kind counts only where it is of
// a higher category.
const Format& promoted(const Terms& terms) {
  std::map<int, const Format*> by_kind;
  for (const Term term : terms) {
    const Format*& type = by_kind[term->is_literal ? 2 : term->shape.empty() ? 1 : 0];
    type = type == nullptr ? term->type : &wider(*type, *term->type);
  }
  const Format* result = by_kind.begin()->second;
  for (const auto& [kind, type] : by_kind) result = category_of(*type) > category_of(*result) ? type : result;
  return is_float(*result) && result->bytes == 1 ? format("f32") : *result;
}

Terms needed_for(const Terms& targets) {
  const std::deque<Node>& nodes = targets.front()->graph->nodes();
  std::vector<bool> is_needed(nodes.size());
  for (const Term target : targets) is_needed[target->index] = true;
  Terms needed;
  for (size_t i = nodes.size(); i-- > 0;) {
    if (!is_needed[i]) continue;
    needed.push_back(&nodes[i]);
    for (const Term operand : nodes[i].operands) is_needed[operand->index] = true;
  }
  return {needed.rbegin(), needed.rend()};
}

// Rounding keeps order, so it does not matter whether it comes before a move or a choice, or after.
Term before_last_rounding(Term output) {
  std::map<Term, Term> copies;
  const auto unrounded = [&](const auto& self, Term term) -> Term {
    if (term->is_exact || !is_float(*term->type)) return term;
    if (copies.contains(term)) return copies[term];
    if (is_code_cast(term) && term->type == output->type) return term->operands[0];
    Node copy = *term;
    if (copy.stored == output->type) copy.stored = nullptr;
    for (Term& operand : copy.operands) operand = only_selects(term) ? self(self, operand) : operand;
    return copies[term] = term->graph->add(std::move(copy));
  };
  return output->type->bytes < 4 ? unrounded(unrounded, output) : output;
}

}  // namespace normcheck::formula
