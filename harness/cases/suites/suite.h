#pragma once

#include <filesystem>

#include "harness/cases/case.h"

namespace normcheck {

struct Suite {
  std::string name;
  std::string description;
  bool every_kernel = false;  // also those that run on request only
  std::vector<Case> cases;    // no two alike
  std::vector<std::string> warnings;
  // By operator: where a formula is undefined on the inputs that it declares, and what the cases draw for that reason.
  std::map<std::string, std::string> domains;
};

std::vector<std::string> stock_suites();

// A stock suite by its name, or a TOML file. Throws InputError.
Suite load_suite(const std::string& name_or_path);
bool is_in_a_stock_suite(const Operator& op);
// Adds what a stock suite stands for on those of the operators that none of them names.
void add_formula_cases(Suite& suite, const std::string& name_or_path, const std::vector<std::string>& ops);

// Whether text that may name a suite is meant as a case.
bool is_case_id(const std::string& text);

// Adds those of `more` that `cases` lacks.
void add_new_cases(std::vector<Case>& cases, std::vector<Case> more);

}  // namespace normcheck
