#include "harness/commands/sweep/run_options.h"

#include <ranges>
#include <utility>

#include "harness/cases/formula_file.h"
#include "harness/cases/suites/suite.h"
#include "harness/results/saved_run.h"
#include "support/input_error.h"

namespace normcheck {

void read_formulas(RunOptions& options) {
  namespace fs = std::filesystem;
  std::vector<std::string> formulas;
  for (std::string& name : options.ops) {
    if (!is_formula_file(name)) continue;
    formulas.push_back(operator_or_formula(name).name);
    options.formula_files[name] = formulas.back();
    name = formulas.back();
  }
  const bool is_case = is_case_id(options.suite);
  // The id says which pass it is of.
  if (is_case) std::erase_if(options.ops, [&](const std::string& name) { return contains(formulas, name); });
  for (std::string& name : options.ops) {
    for (const Operator& op : operators()) {
      if (op.plain_name() == name && contains(formulas, op.forward)) name = op.name;
    }
  }
  if (fs::is_directory(options.from)) read_run(std::exchange(options.from, ""));
  const bool is_unknown = is_case && find_named(operators(), split(options.suite, '/').front()) == nullptr;
  if (is_unknown && !options.formula_files.empty()) {
    reject("the case is of {}, and {} is another formula now; without --op, --from takes it from a run's folder",
           split(options.suite, '/').front(), fmt::join(options.formula_files | std::views::keys, " or "));
  }
  if (is_unknown && options.by_flags && fs::exists("out/run.json")) read_run("out");
}

}  // namespace normcheck
