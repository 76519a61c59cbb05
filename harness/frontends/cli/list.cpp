#include <map>

#include "harness/cases/suites/suite.h"
#include "harness/frontends/cli/commands.h"
#include "harness/run/catalog.h"
#include "support/input_error.h"
#include "support/terminal.h"
#include "support/text.h"

namespace normcheck {
namespace {

void print_section(std::string_view title, const Table& table) { say("{}\n{}\n", title, aligned(table, 3, "  ")); }

void list_backends(const RunOptions& options) {
  Table backends;
  Table kernels;
  for (const Backend& backend :
       select_backends({.requests = options.impls, .ops = options.ops, .every_kernel = true, .for_listing = true})) {
    backends.push_back({backend.name, backend.unavailable.empty() ? backend.version + "  " + backend.device
                                                                  : "unavailable: " + backend.unavailable});
    std::map<std::pair<std::string, bool>, std::vector<std::string>> ops;
    for (const KernelInfo& kernel : backend.kernels) ops[{kernel.name, kernel.on_request}].push_back(kernel.op);
    for (const auto& [kernel, names] : ops) {
      kernels.push_back({kernel.first, kernel.second ? "on request" : "",
                         names.size() == operators().size() ? "every operator" : join(names, " ")});
    }
  }
  print_section("Back ends", backends);
  print_section("Kernels (--impl)", kernels);
}

}  // namespace

int list_command(Arguments& arguments) {
  list_backends(arguments.options);

  Table ops;
  for (const Operator& op : operators()) ops.push_back({op.name, join(op.dtypes, " ")});
  print_section("Operators (--op) and their dtypes (--dtype)", ops);

  Table inputs;
  for (const Family& family : families())
    inputs.push_back({InputKind::parse(family.name).text(), std::string(family.meaning)});
  print_section("Input families", inputs);

  Table suites;
  for (const std::string& name : stock_suites()) {
    const Suite suite = load_suite(name);
    suites.push_back({name, fmt::format("{} cases", suite.cases.size()), suite.description});
  }
  print_section("Suites", suites);
  return kPassed;
}

}  // namespace normcheck
