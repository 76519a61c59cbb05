#include "reference/operators/call_options.h"

#include <utility>

#include "support/input_error.h"

namespace normcheck {
namespace {

bool can_be_in_place(const Problem& problem) {
  if (!problem.sets("in_place")) return true;  // which has no effect either way, and is quicker to tell
  const Tensors tensors = problem.op().tensors(problem);
  return problem.integer("pad") == problem.integer("out_pad") &&
         std::any_of(tensors.begin(), tensors.end(), [&](const Tensor& output) {
           return !output.over.empty() && find_named(tensors, output.over)->format == output.format;
         });
}

bool has_no_padding(const Problem& problem) { return !problem.sets("pad") && !problem.sets("out_pad"); }

bool is_plainly_laid(const Problem& problem) {
  return has_no_padding(problem) && !problem.sets("layout") && !problem.sets("in_place") && !problem.sets("misalign");
}

// The numbers count elements.
Options layout_options() {
  return {Option::integer("pad", 0, 0, 0x1p32).needs("strides"),
          Option::integer("out_pad", 0, 0, 0x1p32).needs("strides"),
          Option::integer("misalign", 0, 0, 63).needs("misaligned"),
          Option::flag("in_place", false).needs("in_place").only_if(can_be_in_place),
          Option::choice("layout", {"rows", "transposed", "stepped"})
              .needs(std::string(kAnyStrides))
              .only_if(has_no_padding),
          Option::choice("view", {"none", "whole", "transposed", "sliced", "broadcast"})
              .needs(std::string(kViews))
              .only_if(is_plainly_laid)};
}

bool is_frozen(const Tensor& tensor, const Problem& problem) {
  return tensor.is_output && !tensor.gradient_of.empty() && tensor.is_main == (problem.text("frozen") == "main");
}

// Of a backward pass. An input that is frozen has no gradient, and one that is broadcast has a single value.
Tensors as_called(Tensors tensors, const Problem& problem) {
  if (problem.sets("frozen")) {
    // No gradient depends on a bias, so only its own gradient told of it. Zeros now do.
    for (Tensor& tensor : tensors) {
      // An input with rows can be missing too, but then the saved sum of x and the residual stands for it.
      const bool is_of_bias =
          tensor.extent == Tensor::Extent::shared && find_named(tensors, tensor.gradient_of) == nullptr;
      if (!is_of_bias || !is_frozen(tensor, problem)) continue;
      tensor.name = std::exchange(tensor.gradient_of, "");
      tensor.is_output = tensor.is_main = false;
      tensor.fill = fill_constant(0);
    }
    std::erase_if(tensors, [&](const Tensor& one) { return is_frozen(one, problem); });
  }
  if (problem.text("view") != "broadcast") return tensors;
  for (Tensor& tensor : tensors) {
    if (!tensor.is_output && !tensor.gradient_of.empty()) tensor.fill = fill_constant(1);
  }
  return tensors;
}

Option frozen_option(const std::function<Tensors(const Problem&)>& all_tensors) {
  const auto leaves_some = [=](const Problem& problem) {
    if (!problem.sets("frozen")) return true;
    const Tensors tensors = all_tensors(problem);
    const auto frozen = std::ranges::count_if(tensors, [&](const Tensor& one) { return is_frozen(one, problem); });
    return frozen > 0 && frozen < std::ranges::count_if(tensors, &Tensor::is_output);
  };
  return Option::choice("frozen", {"none", "main", "rest"}).needs("frozen").only_if(leaves_some);
}

}  // namespace

Operator with_call_options(Operator op) {
  Options options = layout_options();
  if (!op.forward.empty()) {
    options.push_back(frozen_option(op.tensors));
    op.tensors = [all = op.tensors](const Problem& problem) { return as_called(all(problem), problem); };
  }
  for (const Option& option : options) op.options.push_back(changed(option.for_tensors(), &Option::is_layout, true));
  return op;
}

}  // namespace normcheck
