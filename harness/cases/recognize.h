#pragma once

#include "harness/cases/case.h"

namespace normcheck {

// The problem that the tensors fit best: their names, types and sizes decide the options that the file's metadata and
// `given` leave open. A tensor of one element that bears an option's name is that option. Throws InputError.
Problem recognize(const Operator& op, TensorFile& file, const Settings& given);

// The file's operator: `given`, or else the one that its metadata names. Throws InputError.
const Operator& operator_of(const TensorFile& file, const std::string& given);

// Copies of those that are inputs of the problem.
SharedInputs inputs_among(const std::vector<SavedTensor>& tensors, const Problem& problem);

// An input of one value that an option of its name fills, such as a scale or dloss. A file may leave it out.
bool has_default(const Problem& problem, const Tensor& input);

// Gives untyped bytes the type that is due, and throws InputError unless type and size then agree.
void require_fit(SavedTensor& saved, const Tensor& due);

}  // namespace normcheck
