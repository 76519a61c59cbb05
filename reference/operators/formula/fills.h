// What the inputs of a formula hold.
#pragma once

#include "reference/language/formula.h"

namespace normcheck::formula {

bool takes_families(const Input& input);
// `arguments` are those of its domain. One input of a case has its family, and the others are ordinary.
Fill input_fill(const Input& input, const Shape& shape, const std::vector<double>& arguments, bool has_family);
// The same values, brought into one of kDomains. Those of bf16 stay inside it.
Fill narrowed(const Fill& fill, std::string_view domain);
// A correlated gradient follows the input `like`, if there is one of its shape.
Fill correlated_fill(const std::string& like);

// structured.cpp
// Indices, offsets and lengths; or with `any`, one of so many numbers from a least on. Throws InputError if the shape
// cannot hold them.
Fill structured_fill(Domain::Kind kind, const Shape& shape, const std::vector<double>& arguments);

}  // namespace normcheck::formula
