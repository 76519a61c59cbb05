#pragma once

#include <optional>
#include <span>
#include <string>

#include "harness/cases/random.h"
#include "reference/description/problem.h"

namespace normcheck {

struct FamilyRow {
  const Problem& problem;
  const Format& format;
  const RandomRow& random;
  int64_t index;
  double level;
  std::span<double> x;  // comes in standard normal
};

// A kind of input. An integer tensor gets its middle code plus 32 times the values.
struct Family {
  std::string_view name;
  std::optional<double> level;  // its default, if it has a parameter
  std::string_view meaning;
  void (*shape)(const FamilyRow&);
  bool gives_codes = false;  // the values are bit patterns
  double most_level = 1e7;   // that a search tries
};

std::span<const Family> families();

// A family with its parameter: "offset=100".
struct InputKind {
  // Throws InputError.
  static InputKind parse(std::string_view text);
  [[nodiscard]] std::string text() const;

  const Family* family = families().data();
  double level = 0;
};

}  // namespace normcheck
