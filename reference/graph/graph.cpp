#include "reference/graph/graph.h"

#include <cstring>

#include "reference/graph/build.h"
#include "reference/graph/functions.h"
#include "support/input_error.h"

namespace normcheck::formula {

// By their bits, since 1 / 0 is not 1 / -0.
bool Table::operator==(const Table& other) const {
  return is_literal == other.is_literal && numbers->size() == other.numbers->size() &&
         std::memcmp(numbers->data(), other.numbers->data(), numbers->size() * sizeof(double)) == 0;
}

Term Graph::add(Node node) {
  if (nodes_.size() >= most_nodes) reject("the formula has more than {} steps", most_nodes);
  require_fair_size(node.shape);
  const auto is_empty = [](Term one) { return one->size() == 0; };
  if (node.size() == 0) {
    node = {Primitive::constant, {}, node.shape, node.type, Table{std::make_shared<std::vector<double>>(1)}};
  } else if (node.primitive == Primitive::concat) {
    std::erase_if(node.operands, is_empty);
  } else if (std::ranges::any_of(node.operands, is_empty)) {
    using enum Primitive;
    if (!contains(std::array{place, scatter, put, sum, product}, node.primitive)) reject("it takes no empty tensor");
    return broadcast(formula::constant(*this, {0}, *node.type, {}), node.shape);
  }
  node.graph = this;
  node.index = nodes_.size();
  node.line = line;
  return &nodes_.emplace_back(std::move(node));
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

bool is_literal(Term term) { return term->primitive == Primitive::constant && term->as<Table>().is_literal; }

bool is_call_of(Term term, std::string_view function) {
  return term->primitive == Primitive::function && term->as<Call>().function->name == function;
}

bool is_move(Term term) {
  using enum Primitive;
  return term->primitive == same || term->primitive == view || (term->primitive == place && !is_arithmetic(term));
}

Term before_moves(Term term) {
  while (is_move(term)) term = term->operands[0];
  return term;
}

bool only_selects(Term term) {
  using enum Primitive;
  if (term->primitive == function) return term->as<Call>().function->kind == Function::Kind::choice;
  if (term->primitive == patch) return !is_arithmetic(term);
  return is_move(term) || contains(std::array{concat, gather, put, maximum, ranked}, term->primitive);
}

bool is_arithmetic(Term term) {
  using enum Primitive;
  if (term->primitive == function) return term->as<Call>().function->kind <= Function::Kind::real;
  if (term->primitive == place) return may_overlap(term->as<Window>());
  if (term->primitive == patch) return term->as<Patches>().adds;
  return contains(std::array{scatter, sum, cumsum, cumprod, product}, term->primitive);
}

bool repeats(const Window& window) {
  return !std::ranges::equal(window.shape, window.steps,
                             [](int64_t size, int64_t step) { return size == 1 || step != 0; });
}

bool may_overlap(const Window& window) {
  for (size_t i = 0; i < window.shape.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (window.axes[i] != window.axes[j] || window.shape[i] == 1 || window.shape[j] == 1) continue;
      const auto clears = [&](size_t a, size_t b) {
        return std::abs(window.steps[a]) > (window.shape[b] - 1) * std::abs(window.steps[b]);
      };
      if (!clears(i, j) && !clears(j, i)) return true;
    }
  }
  return false;
}

}  // namespace normcheck::formula
