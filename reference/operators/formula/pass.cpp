#include "reference/operators/formula/pass.h"

#include <fmt/ranges.h>

#include "reference/execute/needs.h"
#include "reference/language/options.h"
#include "reference/operators/formula/fills.h"
#include "reference/operators/formula/reference.h"
#include "reference/operators/formula/undefined.h"
#include "reference/passes/rewrite.h"
#include "reference/passes/rules.h"
#include "reference/passes/work.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

// A graph cannot be empty. Where there are no rows, a sum over them is 0, and their mean is NaN.
class NoRows : public Reference {
 public:
  NoRows(Tensors tensors, double value) : tensors_(std::move(tensors)), value_(value) {}

  void row(int64_t /*index*/, const Sink& /*sink*/) override {}

  void finish(const Sink& sink) override {
    for (const Tensor& tensor : tensors_) {
      const std::vector<double> zeros(tensor.rows * tensor.cols);
      if (tensor.is_output && tensor.extent == Tensor::Extent::shared)
        sink(tensor.name, {std::vector(zeros.size(), value_), zeros});
    }
  }

 private:
  Tensors tensors_;
  double value_;
};

bool is_mean_of_rows(const Problem& problem) { return problem.has("reduction") && problem.text("reduction") == "mean"; }

std::string input_behind(Term term) {
  const Format* type = term->type;
  while (term->type == type && (is_move(term) || steers_gradients(term))) term = term->operands[0];
  return term->primitive == Primitive::input && term->type == type ? term->as<Source>().name : "";
}

Tensor tensor_for(const Instance::Port& port, const Problem& problem, const Pass::Structure& structure) {
  const Format& type = stored_as(*port.type);
  const bool has_rows = structure.with_rows.contains(port.name);
  Tensor tensor =
      Tensor::of_shape(port.name, type, problem, port.term->shape, has_rows && !problem.op().takes_any_rank);
  if (has_rows && problem.op().takes_any_rank) {
    const int64_t cols = port.term->size() / port.term->shape.front();
    tensor = structure.as_wide.contains(port.name) ? Tensor::matrix(port.name, type, problem)
                                                   : Tensor::per_row(port.name, type, problem, cols == 1 ? 0 : cols);
  }
  if (!has_rows && problem.op().takes_any_rank && port.term->rank() == 1 && structure.as_wide.contains(port.name))
    tensor = Tensor::per_column(port.name, type, problem);
  tensor.is_boolean = port.type == &boolean();
  tensor.gradient_of = port.gradient_of;
  tensor.view_of = input_behind(port.term);
  if (port.input != nullptr && !problem.op().takes_any_rank) tensor.axes = port.input->axes;
  return tensor;
}

// A tensor may start with the sizes of the rows by chance, but not under two sets of sizes.
std::set<std::string> tensors_with_rows(const Formula& formula, Setup setup) {
  const auto starting_so = [&] {
    const Instance instance(formula, setup);
    const auto sizes = std::span(setup.sizes).first(formula.row_dimensions);
    std::set<std::string> names;
    for (const Instance::Port& port : instance.inputs + instance.outputs + instance.saved) {
      const Shape& shape = port.term->shape;
      if (shape.size() >= sizes.size() && std::equal(sizes.begin(), sizes.end(), shape.begin()))
        names.insert(port.name);
    }
    return names;
  };
  std::set<std::string> names = starting_so();
  const Shape first_sizes = setup.sizes;
  for (size_t i = 0; i < formula.row_dimensions; ++i)
    setup.sizes[i] = formula.dimensions[i].under(formula.options, setup.settings).next_from(2 * setup.sizes[i]);
  setup.sizes = formula.fitted(setup.sizes);
  if (setup.sizes == first_sizes) return names;
  try {
    std::erase_if(names, [again = starting_so()](const std::string& name) { return !again.contains(name); });
    return names;
  } catch (const InputError&) {
    return names;  // its sizes are tied to each other
  }
}

Fill fill_for(const Instance::Port& port, const Instance& instance, const Problem& problem,
              const Pass::Structure& structure) {
  const Instance::Port& first = instance.inputs.front();
  if (port.input == nullptr && !problem.has("dy")) return fill_normal(0, 1);
  if (port.input == nullptr) {
    const bool is_like_first = first.term->shape == port.term->shape &&
                               structure.with_rows.contains(port.name) == structure.with_rows.contains(first.name);
    return fill_gradient(problem, *port.type, correlated_fill(is_like_first ? first.name : ""));
  }
  std::vector<std::string> on = split(problem.has("on") ? problem.text("on") : first.name, '+');
  if (find_named(instance.inputs, on.front()) == nullptr) on = {first.name};
  const std::string option = domain_option(port.name);
  const Fill fill = input_fill(*port.input, port.term->shape, instance.domains.at(port.name), contains(on, port.name));
  const bool is_narrowed = problem.sets(option) && !find_named(problem.op().options, option)->told_to_kernels;
  return is_narrowed ? narrowed(fill, problem.text(option)) : fill;
}

Shape multiples_of(int64_t unit, const Formula& formula, const Settings& settings) {
  Shape sizes;
  for (const Dimension& declared : formula.dimensions) {
    const Dimension dimension = declared.under(formula.options, settings);
    constexpr std::array<int64_t, 8> kPrimes = {7, 11, 13, 17, 19, 23, 29, 31};
    // Only the last dimensions are split into heads and groups, and many large ones would be too much.
    const int64_t scale = formula.dimensions.size() <= 2 || unit < 64
                              ? unit
                              : std::min<int64_t>(unit, formula.dimensions.size() <= 3 ? 192 : 48);
    int64_t size = dimension.next_from(scale * kPrimes[sizes.size()]);
    while (contains(sizes, size) && dimension.next_from(size + 1) > size) size = dimension.next_from(size + 1);
    sizes.push_back(size);
  }
  return formula.fitted(sizes);
}

}  // namespace

Shape unlike_sizes(const Formula& formula, const Settings& settings) {
  std::vector<std::string> errors;
  Shape first_sizes;
  for (const int64_t unit : {1, 2 * 3, 64 * 3, 1024 * 45}) {
    Shape sizes = multiples_of(unit, formula, settings);
    if (std::ranges::equal(sizes, formula.dimensions, {}, {}, &Dimension::least) &&
        std::ranges::equal(sizes, formula.dimensions, {}, {}, &Dimension::most) && settings.empty())
      return sizes;  // it has no others
    try {
      const Instance instance(formula, {&format(formula.dtypes.front()), sizes, settings});
      return sizes;
    } catch (const InputError& error) {
      if (errors.empty()) first_sizes = sizes;
      add_once(errors, error.what());
    }
    if (formula.programs.begin()->second.size() > 1'000'000) break;  // each try takes seconds
  }
  reject("{}{}", errors.front(),
         errors.size() == 1 ? "" : fmt::format(" (with the sizes {})", fmt::join(first_sizes, "x")));
}

const Pass::Structure& Pass::structure_for(Settings settings) {
  std::erase_if(settings, [&](const auto& setting) {
    const Option* option = find_named(formula_->options, setting.first);
    return option == nullptr || is_number(*option) || option->kind == Option::Kind::type;
  });
  const std::scoped_lock lock(mutex_);
  if (const auto found = structures_.find(settings); found != structures_.end()) return found->second;
  const Setup setup{&format(formula_->dtypes.front()), unlike_sizes(*formula_, settings), settings, goal_};
  const Instance instance(*formula_, setup);
  Structure structure{.with_rows = tensors_with_rows(*formula_, setup), .has_outputs = !instance.outputs.empty()};
  for (const Instance::Port& port : instance.inputs + instance.outputs + instance.saved) {
    const Shape& shape = port.term->shape;
    if (!shape.empty() && shape.size() <= 2 && shape.back() == setup.sizes.back()) structure.as_wide.insert(port.name);
  }
  const bool is_plain =
      formula_->relations.empty() && formula_->recorded.options.empty() && !formula_->recorded.has_lines;
  if (structure.has_outputs && is_plain) structure.couples_rows = depends_on_batch(setup, structure.with_rows);
  return structures_[settings] = std::move(structure);
}

// A problem is asked for its tensors all the time, so they are kept.
Pass::Outline Pass::outline_of(const Problem& problem) {
  constexpr size_t kMostKept = 4096;
  const auto key = std::tuple(&problem.dtype(), problem.shape(), problem.settings());
  std::unique_lock lock(mutex_);
  if (const auto found = outlines_.find(key); found != outlines_.end()) return found->second;
  lock.unlock();
  formula_->require_relations(setup_for(problem).sizes);
  const Instance instance(*formula_, setup_for(problem));
  if (instance.outputs.empty()) reject("it has no gradient under these options");
  const double of_lines =
      formula_->is_recorded_under(problem.settings()) && !formula_->recorded.work.empty()
          ? formula_->value_at(formula_->recorded.work, problem.sizes()) * (goal_ == Goal::backward ? 3 : 1)
          : 0;
  Outline outline{tensors_of(instance, problem, structure_for(problem.settings())),
                  work_for(instance.targets(), problem.dtype()) + of_lines};
  lock.lock();
  if (outlines_.size() == kMostKept) outlines_.clear();
  return outlines_[key] = std::move(outline);
}

std::unique_ptr<Reference> Pass::reference_for(const Problem& problem, const Contract& contract, Inputs& inputs,
                                               const Evaluation& how) {
  if (problem.rows() == 0)
    return std::make_unique<NoRows>(outline_of(problem).tensors, is_mean_of_rows(problem) ? kNaN : 0);
  Setup setup = setup_for(problem);
  setup.contract = contract;
  if (how.mutation != nullptr) setup.mutation = *how.mutation;
  const std::shared_ptr<const Recording> recording = recording_for(problem, inputs);
  if (recording != nullptr && setup.mutation.line != 0) reject("this case has other lines");
  if (setup.mutation.kind == Mutation::Kind::constant) require_same_shapes(setup);
  return make_reference(*formula_, with_rows(setup), recording, inputs, how.is_exact);
}

Setup Pass::setup_with(const Problem& problem, const std::shared_ptr<const Recording>& recording) {
  Setup setup = with_rows(setup_for(problem));
  if (recording != nullptr) setup.lines = &recording->program;
  return setup;
}

std::optional<UndefinedStep> Pass::undefined_in(const Problem& problem, Inputs& inputs) {
  return undefined_step(*formula_, setup_with(problem, recording_for(problem, inputs)), inputs);
}

std::vector<std::string> Pass::logits_in(const Problem& problem, Inputs& inputs) {
  return logits_of(*formula_, setup_with(problem, recording_for(problem, inputs)));
}

std::shared_ptr<const Recording> Pass::recording_for(const Problem& problem, Inputs& inputs) {
  if (!formula_->is_recorded_under(problem.settings())) return nullptr;
  const Recordings& recordings = *problem.op().recordings;
  const Recordings::Text text = recordings.find(recordings.key_for(problem, inputs).value_or(""));
  if (text == nullptr) reject("{} has not been recorded for these inputs", formula_->name);
  const std::scoped_lock lock(mutex_);
  if (text != last_recording_.first) last_recording_ = {text, std::make_shared<Recording>(Recording::parse(*text))};
  return last_recording_.second;
}

OpenRoundings Pass::open_roundings_of(const Problem& problem) const {
  const Conditions conditions(formula_->options, problem.settings(), problem.dtype(), goal_ == Goal::backward);
  OpenRoundings open_roundings;
  for (const OpenRounding& one : formula_->roundings) {
    if (conditions.hold(one.either)) open_roundings.push_back(one.field);
  }
  return open_roundings;
}

bool Pass::has_form(const Problem& problem, const std::string& pattern) {
  if (formula_->is_recorded_under(problem.settings())) return false;  // only its inputs would tell
  const std::pair key(&problem.dtype(), problem.settings());
  const std::scoped_lock lock(mutex_);
  if (key != last_searched_.first) last_searched_ = {key, std::make_unique<Instance>(*formula_, setup_for(problem))};
  return has_match(last_searched_.second->targets(), pattern);
}

Setup Pass::with_rows(Setup setup) {
  setup.has_rows = [&names = structure_for(setup.settings).with_rows](const std::string& tensor) {
    return names.contains(tensor);
  };
  return setup;
}

Setup Pass::setup_for(const Problem& problem) const {
  Shape sizes = problem.sizes();
  sizes.front() = std::max<int64_t>(sizes.front(), 1);
  Setup setup{&problem.dtype(), sizes, problem.settings(), goal_};
  if (!formula_->coded.empty() && problem.type("y_type").bytes == 1)
    setup.settings["y_type"] = "f32";  // codes come later
  return setup;
}

Tensors Pass::tensors_of(const Instance& instance, const Problem& problem, const Structure& structure) const {
  Tensors tensors;
  const auto described = [&](const Instance::Port& port) { return tensor_for(port, problem, structure); };
  for (const Instance::Port& port : instance.inputs)
    tensors.push_back(described(port).input(fill_for(port, instance, problem, structure)));
  const auto in_dtype = std::ranges::find_if(instance.inputs, [](const Instance::Port& port) {
    return port.input != nullptr && port.input->type == nullptr && port.input->type_option.empty();
  });
  tensors[in_dtype == instance.inputs.end() ? 0 : in_dtype - instance.inputs.begin()].is_main = true;
  for (const Instance::Port& port : instance.saved) {
    if (goal_ == Goal::backward && !problem.flag("recompute"))
      tensors.push_back(described(port).saved().input(fill_constant(0)));
  }
  const size_t first_output = tensors.size();
  for (const Instance::Port& port : instance.outputs) {
    if (goal_ == Goal::backward || contains(formula_->outputs, port.name)) {
      tensors.push_back(described(port).output());
    } else if (problem.flag("stats")) {
      tensors.push_back(described(port).optional_output("stats"));
    }
  }
  tensors[first_output].is_main = true;
  return tensors;
}

// A number that is varied may be an axis or a size.
void Pass::require_same_shapes(const Setup& setup) const {
  const Instance varied(*formula_, setup);
  const Instance plain(*formula_, changed(setup, &Setup::mutation, Mutation()));
  for (const Instance::Port& port : varied.inputs + varied.outputs) {
    const Instance::Port* own = find_named(plain.outputs, port.name);
    if (own == nullptr) own = find_named(plain.inputs, port.name);
    if (own != nullptr && own->term->shape != port.term->shape) reject("{} has another shape", port.name);
  }
}

// A row's outputs stay as they are with fewer rows if nothing but the tensors that have rows changes with them.
bool Pass::depends_on_batch(Setup setup, const std::set<std::string>& with_rows) const try {
  setup.has_rows = [&](const std::string& tensor) { return with_rows.contains(tensor); };
  const Instance one(*formula_, setup);
  setup.sizes.front() =
      formula_->dimensions.front().under(formula_->options, setup.settings).next_from(2 * setup.sizes.front());
  const Instance other(*formula_, setup);
  const auto row_targets = [&](const Instance& instance) {
    Terms targets;
    for (const Instance::Port& port : instance.outputs)
      targets.insert(targets.end(), with_rows.count(port.name), port.term);
    return targets;
  };
  const auto keeps_size = [&](const Instance::Port& a, const Instance::Port& b) {
    return with_rows.contains(a.name)
               ? a.term->shape.size() == b.term->shape.size() &&
                     a.term->size() / a.term->shape.front() == b.term->size() / b.term->shape.front()
               : a.term->shape == b.term->shape;
  };
  const auto is_alike = [](Term a, Term b) {
    const bool has_numbers = a->primitive == Primitive::constant || a->primitive == Primitive::sum;
    return a->primitive == b->primitive && (!has_numbers || a->attribute == b->attribute);
  };
  const bool has_structure =
      std::ranges::any_of(formula_->inputs, [](const Input& input) { return input.domain.kind > Domain::Kind::index; });
  return formula_->row_dimensions == 0 || row_targets(one).empty() || (has_structure && one.domains != other.domains) ||
         !std::ranges::equal(one.inputs, other.inputs, keeps_size) ||
         !std::ranges::equal(one.outputs, other.outputs, keeps_size) ||
         !keeps_rows_apart(row_targets(one), one.inputs.front().term->shape.front()) ||
         !std::ranges::equal(needed_for(row_targets(one)), needed_for(row_targets(other)), is_alike);
} catch (const InputError&) {
  return true;
}

}  // namespace normcheck::formula
