#pragma once

#include "harness/cases/case.h"

namespace normcheck {

// The problem that the tensors fit best: their names, types and sizes decide the options that the file's metadata and
// `given` leave open. A tensor of one element that bears an option's name is that option. Throws InputError.
Problem recognize(const Operator& op, TensorFile& file, const Settings& given);

// Gives tensors that go by another name, such as weight, the operator's own.
void resolve_aliases(const Operator& op, TensorFile& file);

// Files hold bf16 and fp8 as integers, or widened to f32. This takes such tensors as `types` has them, and those that
// follow the main input's type as `dtype`, if that is not empty. Throws InputError.
void apply_types(const Operator& op, TensorFile& file, Settings types, std::string_view dtype);

// The file's operator: `given`, or else the one that its metadata names. Throws InputError.
const Operator& operator_of(const TensorFile& file, const std::string& given);

// Copies of those that are inputs of the problem.
SharedInputs inputs_among(const std::vector<SavedTensor>& tensors, const Problem& problem);

// An input of one value that an option of its name fills, such as a scale or dloss. A file may leave it out.
bool has_default(const Problem& problem, const Tensor& input);

// Takes it as the type that is due, if it holds that, and throws InputError unless type and size then agree.
void require_fit(SavedTensor& saved, const Tensor& due);

}  // namespace normcheck
