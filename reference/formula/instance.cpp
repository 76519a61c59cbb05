#include "reference/formula/instance.h"

#include "reference/formula/gradient.h"
#include "reference/formula/primitives/primitive.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

std::string gradient_name(const Formula& formula, const std::string& tensor) {
  std::string name = "d" + tensor;
  const auto is_option = [&](const auto& option) { return option.first == name; };
  while (find_named(formula.inputs, name) != nullptr || contains(formula.outputs, name) ||
         std::ranges::any_of(formula.options, is_option) || find_named(formula.dimensions, name) != nullptr)
    name += "_";
  return name;
}

}  // namespace

Instance::Instance(const Formula& formula, const Setup& setup)
    : graph(*setup.dtype, setup.is_eager, setup.variation),
      rows(elements_of(std::span(setup.sizes).first(formula.row_dimensions))) {
  Names names;
  for (size_t i = 0; i < setup.sizes.size(); ++i)
    names[formula.dimensions[i].name] = {literal(graph, static_cast<double>(setup.sizes[i]), format("i64"))};
  const Names sizes = names;
  for (size_t i = 0; i < setup.options.size(); ++i)
    names[formula.options[i].first] = {literal(graph, setup.options[i], format("f32"))};
  for (const Input& one : formula.inputs) {
    names[one.name] = {at(one.place, [&] { return add_input(one, setup, sizes); })};
  }
  run(graph, formula.program_for(setup.dtype->name), names, formula.file);
  at(formula.file, [&] {
    for (const std::string& name : formula.outputs) {
      if (!names.contains(name)) reject("no line gives its output {}", name);
      const Term term = names[name].tensor();
      outputs.push_back({name, term->is_literal ? cast(term, *term->type) : term});
    }
    assign_sum_roles(graph);
    if (setup.is_backward) differentiate(formula, setup);
    for (Port& output : outputs) output.term = before_last_rounding(output.term);
  });
}

Term Instance::add_input(const Input& one, const Setup& setup, const Names& sizes) {
  Shape shape;
  for (const Program& size : one.sizes) shape.push_back(value_of(graph, size, sizes).integer());
  std::vector<double>& domain = domains[one.name];
  for (const Program& argument : one.domain.arguments) domain.push_back(value_of(graph, argument, sizes).number());
  const Format& type = one.type == nullptr ? *setup.dtype : *one.type;
  inputs.push_back({one.name, input(graph, one.name, type, shape, setup.has_rows(one.name) ? rows : 1)});
  return inputs.back().term;
}

void Instance::differentiate(const Formula& formula, const Setup& setup) {
  std::vector<std::pair<Term, Term>> seeds;
  std::vector<Port> wanted;
  Terms leaves;
  for (size_t i = 0; i < formula.inputs.size(); ++i) {
    if (formula.inputs[i].has_gradient) leaves.push_back(wanted.emplace_back(inputs[i]).term);
  }
  for (const Port& output : outputs) {
    if (output.term->type->bytes == 1 || !is_reached_from(output.term, leaves)) continue;
    const std::string name = gradient_name(formula, output.name);
    seeds.emplace_back(output.term,
                       input(graph, name, *output.term->type, output.term->shape, setup.has_rows(name) ? rows : 1));
    inputs.push_back({name, seeds.back().second, output.name});
  }
  outputs.clear();
  Terms found = seeds.empty() ? Terms(leaves.size()) : gradients(seeds, leaves);
  for (size_t i = 0; i < found.size(); ++i) {
    // A variation may cut the only path to an input.
    if (found[i] == nullptr && setup.variation.kind != Variation::Kind::none) found[i] = filled_like(leaves[i], 0);
    if (found[i] != nullptr) outputs.push_back({gradient_name(formula, wanted[i].name), found[i], wanted[i].name});
  }
}

Terms Instance::targets() const {
  Terms terms;
  for (const Port& output : outputs) terms.push_back(output.term);
  return terms;
}

}  // namespace normcheck::formula
