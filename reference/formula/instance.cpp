#include "reference/formula/instance.h"

#include "reference/formula/gradient.h"
#include "reference/formula/options.h"
#include "reference/formula/primitives/primitive.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

std::string gradient_name(const Formula& formula, const std::string& tensor) {
  std::string name = "d" + tensor;
  while (find_named(formula.inputs, name) != nullptr || contains(formula.outputs, name) ||
         contains(formula.saved, name) || find_named(formula.options, name) != nullptr ||
         find_named(formula.dimensions, name) != nullptr)
    name += '_';
  return name;
}

// A result is absent where no line that sets it runs.
std::vector<Instance::Port> ports_among(const std::vector<std::string>& wanted, const Names& names,
                                        const Program& program) {
  std::vector<Instance::Port> ports;
  for (const std::string& name : wanted) {
    const auto sets_it = [&](const Instruction& one) {
      return one.kind == Instruction::Kind::assign && one.text == name;
    };
    if (names.contains(name)) {
      const Term term = names.at(name).tensor();
      ports.push_back({name, term->is_literal ? cast(term, *term->type) : term});
    } else if (std::ranges::none_of(program, sets_it)) {
      reject("no line gives its output {}", name);
    }
  }
  return ports;
}

}  // namespace

Instance::Instance(const Formula& formula, const Setup& setup)
    : graph(*setup.dtype, setup.contract, setup.variation),
      rows(elements_of(std::span(setup.sizes).first(formula.row_dimensions))) {
  graph.is_for_gradient = setup.goal == Goal::backward;
  Names sizes;
  for (size_t i = 0; i < setup.sizes.size(); ++i)
    sizes[formula.dimensions[i].name] = {literal(graph, static_cast<double>(setup.sizes[i]), format("i64"))};
  Names names = sizes;
  for (const Option& option : formula.options) {
    const Format& type = format(option.kind == Option::Kind::integer ? "i64" : "f32");
    if (is_number(option)) names[option.name] = {literal(graph, parse_number(option.value_in(setup.settings)), type)};
  }
  Conditions conditions(formula.options, setup.settings);
  for (const Input& one : formula.inputs) {
    at(one.place, [&] {
      if (!names.contains(one.name) && conditions.hold(one.condition))
        names[one.name] = {add_input(one, formula, setup, sizes)};
    });
  }
  if (!names.contains(formula.inputs.front().name))
    reject("{}: the first input must always be there", formula.inputs.front().place);
  run(graph, formula.program_for(setup.dtype->name), names, conditions, formula.file);
  at(formula.file, [&] { find_results(formula, setup, names); });
}

void Instance::find_results(const Formula& formula, const Setup& setup, const Names& names) {
  outputs = ports_among(formula.outputs, names, formula.program_for(setup.dtype->name));
  saved = ports_among(formula.saved, names, formula.program_for(setup.dtype->name));
  if (!names.contains(formula.outputs.front()))
    reject("no line gives its output {} under these options", formula.outputs.front());
  for (Port& output : outputs) {
    if (setup.variation.kind == Variation::Kind::inputs && setup.variation.number == 1)
      output.term = narrowed(output.term);
  }
  assign_sum_roles(graph);
  if (setup.goal == Goal::backward) {
    // What is saved has been stored, whatever the contract says of steps.
    for (const Port& port : saved) {
      if (is_16_bits(*port.type) && !port.term->is_exact) graph.edit(port.term).stored = port.type;
    }
    differentiate(formula, setup);
  } else {
    if (setup.goal == Goal::saved) outputs.clear();
    std::ranges::copy_if(saved, std::back_inserter(outputs),
                         [&](const Port& port) { return find_named(outputs, port.name) == nullptr; });
  }
  for (Port& output : outputs) output.term = before_last_rounding(output.term);
}

Term Instance::add_input(const Input& one, const Formula& formula, const Setup& setup, Names& sizes) {
  Shape shape;
  for (const Program& size : one.sizes) shape.push_back(value_of(graph, size, sizes).integer());
  std::vector<double>& domain = domains[one.name];
  for (const Program& argument : one.domain.arguments) domain.push_back(value_of(graph, argument, sizes).number());
  const Format* type = one.type == nullptr ? setup.dtype : one.type;
  if (const Option* option = find_named(formula.options, one.type_option);
      option != nullptr && option->value_in(setup.settings) != kSameType)
    type = &format(option->value_in(setup.settings));
  inputs.push_back({one.name, input(graph, one.name, *type, shape, setup.has_rows(one.name) ? rows : 1), "", &one});
  const Variation& variation = setup.variation;
  const bool is_narrowed =
      variation.kind == Variation::Kind::throughout ||
      (variation.kind == Variation::Kind::inputs && (variation.name.empty() || variation.name == one.name));
  return is_narrowed ? narrowed(inputs.back().term) : inputs.back().term;
}

void Instance::differentiate(const Formula& formula, const Setup& setup) {
  std::vector<std::pair<Term, Term>> seeds;
  std::vector<Port> wanted;
  Terms leaves;
  for (const Port& port : inputs) {
    if (port.input->has_gradient) leaves.push_back(wanted.emplace_back(port).term);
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
