#pragma once

#include <filesystem>

#include "reference/operator/problem.h"

namespace normcheck {

// A value of one of a sweep's axes: some settings, among which rows, cols, shape, inputs and seed, and their place.
struct AxisValue {
  std::string place;
  Settings settings;
};

// A CSV file with the column cols, and perhaps op, rows, eps, beta and zero_centered. Throws InputError.
std::vector<AxisValue> read_shape_table(const std::filesystem::path& path);

}  // namespace normcheck
