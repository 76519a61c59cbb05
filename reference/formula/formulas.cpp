#include "reference/formula/formulas.h"

#include <fmt/ranges.h>

#include <mutex>
#include <set>

#include "reference/formula/causes.h"
#include "reference/formula/evaluator.h"
#include "reference/formula/fills.h"
#include "reference/formula/reference.h"
#include "support/input_error.h"

namespace normcheck {
namespace formula {
namespace {

// One pass of a formula, with what holds for all its sizes.
class Pass {
 public:
  Pass(std::shared_ptr<const Formula> formula, bool is_backward, const Shape& unlike_sizes)
      : formula_(std::move(formula)), is_backward_(is_backward) {
    Setup setup = usual_setup(*formula_, unlike_sizes);
    setup.is_backward = is_backward;
    const Instance instance(*formula_, setup);
    const auto row_sizes = std::span(unlike_sizes).first(formula_->row_dimensions);
    for (const Instance::Port& port : instance.inputs + instance.outputs) {
      const Shape& shape = port.term->shape;
      if (shape.size() >= row_sizes.size() && std::equal(row_sizes.begin(), row_sizes.end(), shape.begin()))
        with_rows_.insert(port.name);
    }
    has_outputs = !instance.outputs.empty();
    if (has_outputs) couples_rows = depends_on_batch(setup);
  }

  static Setup usual_setup(const Formula& formula, const Shape& sizes) {
    Setup setup{&format(formula.dtypes.front()), sizes};
    for (const auto& option : formula.options) setup.options.push_back(option.second);
    return setup;
  }

  [[nodiscard]] Setup setup_for(const Problem& problem) const {
    Setup setup{&problem.dtype(), problem.shape(), {}, is_backward_};
    for (const auto& option : formula_->options) setup.options.push_back(problem.number(option.first));
    setup.has_rows = [this](const std::string& tensor) { return with_rows_.contains(tensor); };
    return setup;
  }

  struct Outline {
    Tensors tensors;
    double work;
  };

  // A problem is asked for its tensors all the time, so they are kept.
  Outline outline_of(const Problem& problem) {
    constexpr size_t kMostKept = 4096;
    const auto key = std::tuple(&problem.dtype(), problem.shape(), problem.settings());
    const std::lock_guard lock(mutex_);
    if (const auto found = outlines_.find(key); found != outlines_.end()) return found->second;
    if (outlines_.size() == kMostKept) outlines_.clear();
    Setup setup = setup_for(problem);
    setup.has_rows = Setup().has_rows;
    const Instance instance(*formula_, setup);
    Outline outline{{}, work_for(instance.targets())};
    for (const Instance::Port& port : instance.inputs) outline.tensors.push_back(input_for(port, instance, problem));
    for (const Instance::Port& port : instance.outputs) outline.tensors.push_back(tensor_for(port, problem).output());
    const auto in_dtype = std::ranges::find(formula_->inputs, nullptr, &Input::type);
    outline.tensors[in_dtype == formula_->inputs.end() ? 0 : in_dtype - formula_->inputs.begin()].is_main = true;
    outline.tensors[instance.inputs.size()].is_main = true;
    return outlines_[key] = std::move(outline);
  }

  [[nodiscard]] References::Make maker(bool is_exact, Variation variation = {}) const {
    return [=, this](const Problem& problem, const Contract& contract, Inputs& inputs) {
      Setup setup = setup_for(problem);
      setup.is_eager = contract.eager;
      setup.variation = variation;
      if (variation.kind == Variation::Kind::constant) require_same_shapes(setup, problem);
      return make_reference(*formula_, setup, contract, inputs, is_exact);
    };
  }

  bool has_outputs = false;
  bool couples_rows = true;

 private:
  // A number that is varied may be an axis or a size.
  void require_same_shapes(const Setup& setup, const Problem& problem) const {
    const Instance varied(*formula_, changed(setup, &Setup::has_rows, Setup().has_rows));
    const Tensors tensors = problem.op().tensors(problem);
    for (const Instance::Port& port : varied.inputs + varied.outputs) {
      const Tensor* tensor = find_named(tensors, port.name);
      if (tensor != nullptr && tensor->shape != port.term->shape) reject("{} has another shape", port.name);
    }
  }

  [[nodiscard]] Tensor tensor_for(const Instance::Port& port, const Problem& problem) const {
    const Term term = port.term;
    const Format& type = port.type == &boolean() ? format("u8") : *port.type;
    Tensor tensor = Tensor::of_shape(port.name, type, problem, term->shape, with_rows_.contains(port.name));
    tensor.is_boolean = port.type == &boolean();
    tensor.gradient_of = port.gradient_of;
    return tensor;
  }

  [[nodiscard]] Tensor input_for(const Instance::Port& port, const Instance& instance, const Problem& problem) const {
    Tensor tensor = tensor_for(port, problem);
    const Input* input = find_named(formula_->inputs, port.name);
    if (input == nullptr) {
      const Instance::Port& first = instance.inputs.front();
      const bool is_like_first =
          first.term->shape == tensor.shape && with_rows_.contains(port.name) == with_rows_.contains(first.name);
      return tensor.input(gradient_fill(problem.text("dy"), is_like_first ? first.name : ""));
    }
    tensor.axes = input->axes;
    return tensor.input(input_fill(*input, instance.domains.at(port.name), problem.text("on") == port.name));
  }

  // A row's outputs stay as they are with fewer rows if nothing but the tensors that have rows changes with them.
  [[nodiscard]] bool depends_on_batch(Setup setup) const try {
    setup.has_rows = [this](const std::string& tensor) { return with_rows_.contains(tensor); };
    const Instance one(*formula_, setup);
    setup.sizes.front() = formula_->dimensions.front().next_from(2 * setup.sizes.front());
    const Instance other(*formula_, setup);
    const auto row_targets = [this](const Instance& instance) {
      Terms targets;
      for (const Instance::Port& port : instance.outputs)
        targets.insert(targets.end(), with_rows_.count(port.name), port.term);
      return targets;
    };
    const auto keeps_size = [this](const Instance::Port& a, const Instance::Port& b) {
      return with_rows_.contains(a.name)
                 ? a.term->shape.size() == b.term->shape.size() &&
                       a.term->size() / a.term->shape.front() == b.term->size() / b.term->shape.front()
                 : a.term->shape == b.term->shape;
    };
    const auto is_alike = [](Term a, Term b) { return a->numbers == b->numbers && a->scale == b->scale; };
    return formula_->row_dimensions == 0 || row_targets(one).empty() ||
           !std::ranges::equal(one.inputs, other.inputs, keeps_size) ||
           !std::ranges::equal(one.outputs, other.outputs, keeps_size) ||
           !is_blockwise(row_targets(one), one.inputs.front().term->shape.front()) ||
           !std::ranges::equal(needed_for(row_targets(one)), needed_for(row_targets(other)), is_alike);
  } catch (const InputError&) {
    return true;
  }

  std::shared_ptr<const Formula> formula_;
  bool is_backward_;
  std::set<std::string> with_rows_;
  std::mutex mutex_;
  std::map<std::tuple<const Format*, Shape, Settings>, Outline> outlines_;
};

// Sizes at which the formula can be evaluated, and which differ where they may. Throws the first InputError.
Shape unlike_sizes(const Formula& formula) {
  std::vector<std::string> errors;
  Shape first_sizes;
  for (const int64_t unit : {1, 2 * 3, 64 * 3, 1024 * 45}) {
    Shape sizes;
    for (const Dimension& dimension : formula.dimensions) {
      constexpr std::array<int64_t, 8> kPrimes = {7, 11, 13, 17, 19, 23, 29, 31};
      // Only the last dimensions are split into heads and groups, and many large ones would be too much.
      const int64_t scale = formula.dimensions.size() <= 2 || unit < 64
                                ? unit
                                : std::min<int64_t>(unit, formula.dimensions.size() <= 3 ? 192 : 48);
      int64_t size = dimension.next_from(scale * kPrimes[sizes.size()]);
      while (contains(sizes, size) && dimension.next_from(size + 1) > size) size = dimension.next_from(size + 1);
      sizes.push_back(size);
    }
    try {
      const Instance instance(formula, Pass::usual_setup(formula, sizes));
      return sizes;
    } catch (const InputError& error) {
      if (errors.empty()) first_sizes = sizes;
      add_once(errors, error.what());
    }
  }
  reject("{}{}", errors.front(),
         errors.size() == 1 ? "" : fmt::format(" (with the sizes {})", fmt::join(first_sizes, "x")));
}

// Raises each dimension's least size to the first at which the formula can be evaluated, so that its example can.
void find_least_sizes(Formula& formula, Shape sizes) {
  constexpr int kTries = 256;
  for (size_t i = 0; i < sizes.size(); ++i) {
    Dimension& dimension = formula.dimensions[i];
    const int64_t known = sizes[i];
    sizes[i] = dimension.next_from(1);
    for (int tries = 0; sizes[i] != known; sizes[i] = ++tries < kTries ? dimension.next_from(sizes[i] + 1) : known) {
      try {
        const Instance instance(formula, Pass::usual_setup(formula, sizes));
        break;
      } catch (const InputError&) {
        continue;
      }
    }
    dimension.least = sizes[i];
  }
}

Operator operator_for(const std::shared_ptr<const Formula>& formula, const std::shared_ptr<Pass>& pass,
                      bool is_backward) {
  Operator op{.name = fmt::format("{}{}-{}", formula->name, is_backward ? "_backward" : "", formula->hash),
              .forward = is_backward ? formula->name + "-" + formula->hash : "",
              .dtypes = formula->dtypes,
              .dimensions = formula->dimensions,
              .row_dimensions = formula->row_dimensions,
              .tensors = [pass](const Problem& problem) { return pass->outline_of(problem).tensors; },
              .reference = {pass->maker(false), pass->maker(true)},
              .check = [pass](const Problem& problem) { pass->outline_of(problem); },
              .couples_rows = [pass](const Problem&) { return pass->couples_rows; },
              .tightenings = [](const Problem&) { return std::vector<Tightening>{depth_tightening()}; },
              .by_position = names_of(formula->inputs),
              .formula = formula->text,
              .formula_file = formula->file,
              .work = [pass](const Problem& problem) { return pass->outline_of(problem).work; }};
  for (const auto& [name, value] : formula->options) {
    op.options.push_back(Option::number(name, value, -1e38, 1e38));
    op.by_position.push_back(name);
  }
  std::vector<std::string> open;
  for (const Input& input : formula->inputs) {
    if (takes_families(input)) open.push_back(input.name);
  }
  op.options.push_back(Option::choice("on", open.empty() ? std::vector<std::string>{"none"} : open).for_tensors());
  if (is_backward) op.options.push_back(Option::choice("dy", {"normal", "constant", "correlated"}).for_tensors());
  op.takes_masks = std::ranges::any_of(formula->programs.begin()->second, [](const Instruction& one) {
    return contains(std::array{"softmax", "log_softmax", "logsumexp"}, one.text);
  });
  op.variants = [formula, pass, is_backward] {
    std::vector<Variant> variants;
    for (const Cause& cause : possible_causes(*formula, is_backward)) {
      variants.push_back({cause.text, {}, cause.is_loose});
      for (const Variation& variation : cause.variations)
        variants.back().references.push_back(pass->maker(false, variation));
    }
    return variants;
  };
  return op;
}

const Operator& add(const std::string& text, const std::string& file) {
  const auto formula = std::make_shared<Formula>(Formula::parse(text, file));
  if (const Operator* known = find_named(operators(), formula->name + "-" + formula->hash)) return *known;
  const Shape sizes = unlike_sizes(*formula);
  find_least_sizes(*formula, sizes);
  for (const std::string& dtype : formula->dtypes)
    const Instance instance(*formula, changed(Pass::usual_setup(*formula, sizes), &Setup::dtype, &format(dtype)));
  const auto forward = std::make_shared<Pass>(formula, false, sizes);
  const auto backward = std::make_shared<Pass>(formula, true, sizes);
  if (backward->has_outputs) add_operator(operator_for(formula, backward, true));
  return add_operator(operator_for(formula, forward, false));
}

}  // namespace
}  // namespace formula

const Operator& add_formula(const std::string& text, const std::string& file) {
  static std::mutex mutex;  // two runs may be read at once
  const std::lock_guard lock(mutex);
  return formula::add(text, file);
}

}  // namespace normcheck
