// Conditions on sizes.
#include <numeric>

#include "reference/graph/build.h"
#include "reference/language/inputs.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

size_t index_of(const Formula& formula, std::string_view dimension) {
  return std::ranges::find(formula.dimensions, dimension, &Dimension::name) - formula.dimensions.begin();
}

void add_relation(Formula& formula, const std::string& left, const std::string& sign, const std::string& right) {
  const auto add = [&](const std::string& raised, const std::string& other) {
    formula.relations.push_back({index_of(formula, raised), parse_expression(raised),
                                 parse_expression(other + (sign == "<" || sign == ">" ? "+1" : "")), sign == "%"});
  };
  if (sign[0] != '<') add(left, right);
  if (sign[0] == '<' || sign == "==") add(right, left);
}

// How far its dimension is from meeting it.
int64_t shortfall(const Formula& formula, const Relation& relation, const Shape& sizes) {
  const auto whole = [&](const Program& side) {
    return static_cast<int64_t>(std::clamp(formula.value_at(side, sizes), 1.0, 0x1p44));
  };
  const auto [has, needs] = std::pair(whole(relation.has), whole(relation.needs));
  return relation.is_multiple ? (needs - has % needs) % needs : std::max<int64_t>(needs - has, 0);
}

}  // namespace

void read_condition(Formula& formula, std::string text) {
  constexpr int64_t kLargest = int64_t{1} << 40;
  std::erase(text, ' ');
  const size_t start = std::min(text.find_first_of("%=<>"), text.size());
  const size_t end = std::min(text.find_first_not_of("%=<>", start), text.size());
  const std::string relation = text.substr(start, end - start);
  if (!contains(std::array{"==", ">=", "<=", ">", "<"}, relation) && !(relation == "%" && text.ends_with("==0")))
    reject("a condition looks like cols%128==0, cols<=4096, cols==768 or keys>=queries");
  Dimension& dimension = require_named(formula.dimensions, "dimension", text.substr(0, start));
  const std::string limit = text.substr(end, text.size() - end - (relation == "%" ? 3 : 0));
  if (const Option* option = find_named(formula.options, limit); option != nullptr && relation == "%") {
    if (option->kind != Option::Kind::integer || option->least < 1 || !dimension.divisor.empty())
      reject("a size may be a multiple of one option, which has kind = \"whole\" and least = 1");
    dimension.divisor = limit;
    if (dimension.under(formula.options, {}).next_from(1) < dimension.least)
      reject("no size of {} is left", dimension.name);
    return;
  }
  if (find_named(formula.dimensions, limit) != nullptr) return add_relation(formula, dimension.name, relation, limit);
  const int64_t number = parse_integer(limit, relation == ">" ? 0 : 1, relation == "%" ? 1 << 20 : kLargest);
  if (relation == "%") dimension.step = std::lcm(dimension.step, number);
  if (relation == "==" || relation[0] == '>')
    dimension.least = std::max(dimension.least, number + (relation == ">" ? 1 : 0));
  if (relation == "==" || relation[0] == '<')
    dimension.most = std::min(dimension.most, number - (relation == "<" ? 1 : 0));
  if (dimension.step > kLargest || dimension.next_from(1) < dimension.least)
    reject("no size of {} is left", dimension.name);
}

void add_relations_of_domains(Formula& formula) {
  for (const Input& input : formula.inputs) {
    if (input.domain.kind != Domain::Kind::distinct || input.axes.empty()) continue;
    const Program& places = input.domain.arguments.front();
    const auto named = std::ranges::find(places, Instruction::Kind::name, &Instruction::kind);
    if (named != places.end() && index_of(formula, named->text) < formula.dimensions.size())
      formula.relations.push_back(
          {index_of(formula, named->text), places, parse_expression("(" + join(input.axes, ")*(") + ")")});
  }
}

double Formula::value_at(const Program& expression, const Shape& sizes) const {
  Scope scope{{}, format("f32")};
  Names names;
  for (size_t i = 0; i < sizes.size(); ++i)
    names[dimensions[i].name] = {literal(scope.graph, static_cast<double>(sizes[i]), format("i64"))};
  return value_of(scope, expression, names).number();
}

Shape Formula::fitted(Shape sizes) const {
  constexpr int kMostRounds = 64;
  Shape before;
  for (int round = 0; round < kMostRounds && sizes != before && !relations.empty(); ++round) {
    before = sizes;
    for (const Relation& relation : relations) {
      int64_t& size = sizes[relation.dimension];
      size = dimensions[relation.dimension].next_from(size + shortfall(*this, relation, sizes));
    }
  }
  return sizes;
}

void Formula::require_relations(const Shape& sizes) const {
  for (const Relation& relation : relations) {
    if (shortfall(*this, relation, sizes) == 0) continue;
    reject("{} is {}, but beside the other sizes it must be {} {}", dimensions[relation.dimension].name,
           sizes[relation.dimension], relation.is_multiple ? "a multiple of" : "enough for",
           value_at(relation.needs, sizes));
  }
}

}  // namespace normcheck::formula
