#pragma once

#include <filesystem>

#include "reference/description/problem.h"

namespace normcheck {

struct ShapeTable {
  std::vector<Settings> rows;
  std::vector<std::string> warnings;
};

// A CSV file with the column cols, and perhaps op, rows, eps, beta and zero_centered. Throws InputError.
ShapeTable read_shape_table(const std::filesystem::path& path);

}  // namespace normcheck
