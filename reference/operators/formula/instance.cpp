#include "reference/operators/formula/instance.h"

#include "reference/graph/build.h"
#include "reference/language/options.h"
#include "reference/operators/formula/fills.h"
#include "reference/passes/gradient.h"
#include "reference/passes/methods.h"
#include "reference/passes/mutated.h"
#include "reference/passes/rewrite.h"
#include "reference/passes/roundings.h"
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
      ports.push_back({name, as_tensor(names.at(name).tensor())});
      if (ports.back().term->size() == 0) reject("its output {} has no elements", name);
    } else if (std::ranges::none_of(program, sets_it)) {
      reject("no line gives its output {}", name);
    }
  }
  return ports;
}

}  // namespace

Instance::Instance(const Formula& formula, const Setup& setup)
    : scope{{},
            *setup.dtype,
            setup.mutation,
            setup.goal == Goal::backward,
            setup.contract.max_differentiated,
            setup.contract.winograd},
      rows(elements_of(std::span(setup.sizes).first(formula.row_dimensions))) {
  Names names;
  for (size_t i = 0; i < setup.sizes.size(); ++i)
    names[formula.dimensions[i].name] = {literal(scope.graph, static_cast<double>(setup.sizes[i]), format("i64"))};
  for (const Option& option : formula.options) {
    const Format& type = format(option.kind == Option::Kind::integer ? "i64" : "f32");
    const std::string& value = option.value_in(setup.settings);
    if (is_number(option)) names[option.name] = {literal(scope.graph, parse_number(value), type)};
    if (option.kind == Option::Kind::type)
      names[option.name] = scope.type(value == kSameType ? *setup.dtype : format(value));
  }
  Names sizes = names;
  Conditions conditions(formula.options, setup.settings, *setup.dtype, scope.is_for_gradient);
  conditions.contract = setup.contract;
  for (const OpenRounding& one : formula.roundings)
    conditions.contract.*one.field = (setup.contract.*one.field).value_or(conditions.hold(one.unsaid));
  for (const Input& one : formula.inputs) {
    at(one.place, [&] {
      if (!names.contains(one.name) && conditions.hold(one.condition))
        names[one.name] = {add_input(one, formula, setup, sizes)};
    });
  }
  if (!names.contains(formula.inputs.front().name))
    reject("{}: the first input must always be there", formula.inputs.front().place);
  Names of_lines = setup.lines != nullptr ? names : Names();
  const Program& program = formula.program_for(setup.dtype->name);
  run(scope, program, names, conditions, formula.file);
  if (setup.lines != nullptr) run(scope, *setup.lines, of_lines, conditions, "the recorded lines");
  at(formula.file, [&] {
    outputs = ports_among(formula.outputs, names, program);
    saved = ports_among(formula.saved, names, program);
    if (!names.contains(formula.outputs.front()))
      reject("no line gives its output {} under these options", formula.outputs.front());
    if (setup.lines != nullptr) take_results(of_lines);
    find_results(formula, setup);
  });
}

void Instance::take_results(const Names& names) {
  for (Port& output : outputs) {
    if (!names.contains(output.name)) reject("the recorded lines give no {}", output.name);
    output.term = as_tensor(names.at(output.name).tensor());
    if (output.term->shape != output.outline->shape || output.term->type != output.type)
      reject("the recorded lines give {} another shape or type", output.name);
  }
}

void Instance::find_results(const Formula& formula, const Setup& setup) {
  for (Port& output : outputs) {
    if (setup.mutation.kind == Mutation::Kind::inputs && setup.mutation.number == 1)
      output.term = setup.mutation.narrowed(output.term);
  }
  scope.graph.most_nodes = std::numeric_limits<size_t>::max();  // the limit is for the formula's own steps
  const auto mutate = [&](bool is_whole) {
    apply([&](const Terms& terms) { return mutated(scope, terms, is_whole); });
  };
  mutate(setup.goal != Goal::backward);
  if (setup.goal == Goal::backward) {
    differentiate(formula, setup);
    if (mutates_gradients(setup.mutation)) mutate(true);
  } else {
    if (setup.goal == Goal::saved) outputs.clear();
    std::ranges::copy_if(saved, std::back_inserter(outputs),
                         [&](const Port& port) { return find_named(outputs, port.name) == nullptr; });
  }
}

void Instance::apply(const std::function<Terms(const Terms&)>& pass) {
  Terms terms;
  for (const Port& port : inputs + outputs + saved) terms.push_back(port.term);
  terms = pass(terms);
  auto next = terms.begin();
  for (std::vector<Port>* ports : {&inputs, &outputs, &saved}) {
    for (Port& port : *ports) port.term = *next++;
  }
}

// A NaN that goes into a forward pass, or comes with an incoming gradient, must come out.
Term Instance::add_port(const std::string& name, const Format& type, const Shape& shape, const Setup& setup,
                        bool is_gradient) {
  require_fair_size(shape);
  if (elements_of(shape) == 0) reject("{} has no elements", name);
  const Source source{name, elements_of(shape) / (setup.has_rows(name) ? rows : 1),
                      is_gradient || !scope.is_for_gradient};
  return input(scope.graph, source, type, shape);
}

Term Instance::answer_for(const Port& output, const Setup& setup) {
  return add_port(output.name, *output.type, output.term->shape, setup, false);
}

Term Instance::add_input(const Input& one, const Formula& formula, const Setup& setup, Names& sizes) {
  Shape shape;
  for (const Program& size : one.sizes) shape.push_back(value_of(scope, size, sizes).integer());
  std::vector<double>& domain = domains[one.name];
  for (const Program& argument : one.domain.arguments) domain.push_back(value_of(scope, argument, sizes).number());
  if (one.domain.kind > Domain::Kind::index) structured_fill(one.domain.kind, shape, domain);
  const Format* type = one.type == nullptr ? setup.dtype : one.type;
  if (!one.type_option.empty()) type = sizes.at(one.type_option).term->type;
  const bool is_forgotten =
      scope.is_for_gradient && !setup.settings.contains("recompute") && formula.stand_ins.contains(one.name);
  const std::string& tensor = is_forgotten ? formula.stand_ins.at(one.name) : one.name;
  inputs.push_back({one.name, add_port(tensor, *type, shape, setup, false), "", &one});
  const Mutation& mutation = setup.mutation;
  const bool is_narrowed =
      mutation.kind == Mutation::Kind::throughout ||
      (mutation.kind == Mutation::Kind::inputs && (mutation.name.empty() || mutation.name == one.name));
  return is_narrowed ? setup.mutation.narrowed(inputs.back().term) : inputs.back().term;
}

void Instance::differentiate(const Formula& formula, const Setup& setup) {
  std::vector<std::pair<Term, Term>> seeds;
  std::vector<Port> wanted;
  Terms leaves;
  // One case's lines may leave out what others have.
  const auto is_due = [&](const Port& port) {
    const auto reaches = [&](const Port& output) { return is_reached_from(output.outline, {port.outline}); };
    return port.input->has_gradient && (setup.lines == nullptr || std::ranges::any_of(outputs, reaches));
  };
  Terms outlines;
  for (const Port& port : inputs) {
    if (!is_due(port)) continue;
    leaves.push_back(wanted.emplace_back(port).term);
    outlines.push_back(port.outline);
  }
  for (const Port& output : outputs) {
    const bool is_reached =
        setup.lines != nullptr ? is_reached_from(output.outline, outlines) : is_reached_from(output.term, leaves);
    if (output.term->type->bytes == 1 || !is_reached) continue;
    const std::string name = gradient_name(formula, output.name);
    seeds.emplace_back(output.term, add_port(name, *output.term->type, output.term->shape, setup, true));
    inputs.push_back({name, seeds.back().second, output.name});
  }
  outputs.clear();
  Terms found = seeds.empty() ? Terms(leaves.size()) : gradients(scope, seeds, leaves);
  for (size_t i = 0; i < found.size(); ++i) {
    // A mutation may cut the only path to an input.
    if (found[i] == nullptr && (setup.mutation.kind != Mutation::Kind::none || setup.lines != nullptr))
      found[i] = filled_like(leaves[i], 0);
    if (found[i] != nullptr) outputs.push_back({gradient_name(formula, wanted[i].name), found[i], wanted[i].name});
  }
}

Terms Instance::targets() const {
  Terms terms;
  for (const Port& output : outputs) terms.push_back(output.term);
  return terms;
}

Terms Instance::targets_under(const Contract& contract) {
  apply(merged);
  apply(with_methods);
  Terms stored;
  for (const Port& port : scope.is_for_gradient ? saved : std::vector<Port>()) stored.push_back(port.term);
  return with_roundings(targets(), stored, contract, scope.dtype);
}

}  // namespace normcheck::formula
