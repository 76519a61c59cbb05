// What the core and the Python package tell each other of recorded formulas.
#pragma once

#include <nlohmann/json.hpp>

#include "harness/cases/saved/tensor_file.h"

namespace normcheck {

using Message = nlohmann::json;

template <class T>
const T* address_in(const Message& value) {
  return std::bit_cast<const T*>(value.get<uintptr_t>());
}

// A copy of the caller's tensors.
TensorFile tensors_in(const Message& call);

// From now on a function of Python records the cases of a formula.
Message take_recorder(const Message& call);
// The inputs of a case of a formula, at the nearest sizes that it can have. They hold until the next call.
Message draw_inputs(const Message& call);
Message find_other_sides(const Message& call);

}  // namespace normcheck
