// The types and shapes that a formula's tensors can have.
#pragma once

#include "reference/description/problem.h"
#include "reference/formats/format.h"
#include "support/changed.h"

namespace normcheck::formula {

inline constexpr size_t kMostDimensions = 16;

// Stored as bytes that are 0 or 1.
const Format& boolean();
// Of the types that a formula can name. Throws InputError.
const Format& type_named(std::string_view name);
const std::vector<std::string>& type_names();
// The format of a tensor that has this type. Flags and codes of 4 bits each take a byte.
const Format& stored_as(const Format& type);
int bits_of(const Format& type);
inline bool is_float(const Format& type) { return type.encoding != Encoding::integer; }
inline bool is_16_bits(const Format& type) { return is_float(type) && type.bytes == 2; }

int64_t elements_of(std::span<const int64_t> shape);
// Throws InputError for a tensor that is vast.
void require_fair_size(const Shape& shape);

}  // namespace normcheck::formula
