// The operators that come with the program. Each is a formula file, with what a file has no words for: other names for
// its tensors, and inputs whose bits case ids stand for.
#pragma once

#include "reference/description/operator.h"
#include "support/input_error.h"

namespace normcheck {

std::vector<Operator> stock_operators();

// What the families are written with.

// Each pass that the file has, the forward one first.
std::vector<Operator> passes_of_file(const std::string& name, const std::map<std::string, std::string>& stand_ins = {});
// The same for an operator whose inputs are all drawn here, so that its cases do not choose which has the family.
std::vector<Operator> with_own_inputs(std::vector<Operator> passes);
void change_tensors(Operator& op, void (*change)(Tensors&, const Problem&));
// Nothing happens if there is none of that name.
template <class Value, class Other>
void set(Tensors& tensors, std::string_view name, Value Tensor::*member, Other value) {
  if (Tensor* tensor = find_named(tensors, name)) tensor->*member = std::move(value);
}
void drop(Tensors& tensors, std::string_view name);

// The incoming gradient that the option `dy` asks for. A correlated one follows the normalized rows of `source`.
Fill fill_dy(const Problem& problem, const Format& type, const std::string& source);

std::vector<Operator> norm_passes(const std::string& name);
Operator quantized_layer_norm();
std::vector<Operator> norm_linear_passes();
std::vector<Operator> log_softmax_passes();
std::vector<Operator> cross_entropy_passes();
Operator quantize();
Operator dequantize();

}  // namespace normcheck
