#include "harness/cases/suites/suite.h"

#include <set>
#include <unordered_set>

#include "harness/cases/suites/domains.h"
#include "harness/cases/suites/formula_suite.h"
#include "harness/cases/suites/saved_sweep.h"
#include "harness/cases/suites/sweep.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

fs::path locate(const std::string& name, const fs::path& folder) {
  const std::vector<std::string> stock = stock_suites();
  if (contains(stock, name)) return program_folder() / "suites" / (name + ".toml");
  if (name.find_first_of("/.") == std::string::npos && !fs::is_regular_file(folder / name))
    reject_name("suite", name, stock);
  return folder / name;
}

// A suite and all that it includes, in the order of their cases.
struct SuitePlan {
  std::vector<PlannedSweep> parts;
  std::set<fs::path> files;
};

PlannedSweep listed(const std::vector<Case>& cases) {
  return {.size = static_cast<double>(cases.size()), .cases = [cases] { return cases; }};
}

TomlNode plan_file(SuitePlan& plan, const fs::path& path, std::vector<fs::path> including) {
  constexpr size_t kDeepest = 64;
  TomlNode root = TomlNode::read(path);
  root.allow_only({"version", "description", "every_kernel", "include", "cases", "sweep", "saved"});
  including.push_back(*plan.files.insert(fs::canonical(path)).first);
  if (including.size() > kDeepest) reject("includes nest more than {} deep", kDeepest);
  for (const TomlNode& name : root.items_of("include")) {
    at(name.place, [&, &text = name.text()] {
      const fs::path other = locate(text, path.parent_path());
      if (contains(including, fs::weakly_canonical(other))) reject("'{}' includes itself", text);
      if (!plan.files.contains(fs::weakly_canonical(other))) plan_file(plan, other, including);
    });
  }
  std::vector<Case> cases;
  for (const TomlNode& id : root.items_of("cases"))
    cases.push_back(at(id.place, [&text = id.text()] { return Case::parse(text); }));
  plan.parts.push_back(listed(cases));
  for (const TomlNode& sweep : root.items_of("sweep")) plan.parts.push_back(plan_sweep(sweep, path.parent_path()));
  for (const TomlNode& entry : root.items_of("saved"))
    plan.parts.push_back(listed(expand_saved(entry, path.parent_path())));
  if (std::ranges::none_of(std::array{"include", "cases", "sweep", "saved"}, [&](auto key) { return root.find(key); }))
    reject("{}: it has no [[sweep]], no [[saved]], no cases and no include", path.string());
  return root;
}

Suite load(const fs::path& path) {
  SuitePlan plan;
  const TomlNode root = plan_file(plan, path, {});
  Suite suite{.name = path.stem()};
  if (const TomlNode* description = root.find("description")) suite.description = description->text();
  if (const TomlNode* every = root.find("every_kernel")) {
    suite.every_kernel = at(every->place, [&text = every->text()] { return parse_flag(text); });
  }
  const auto require_few = [&](double count) {
    if (count > kMostCases) reject("{}: it has more than {} cases", path.string(), kMostCases);
  };
  double size = 0;
  for (const PlannedSweep& part : plan.parts) require_few(size += part.size);
  std::vector<Case> cases;
  for (const PlannedSweep& part : plan.parts) {
    std::ranges::move(part.cases(), std::back_inserter(cases));
    require_few(static_cast<double>(cases.size()));
    for (const std::string& warning : part.warnings) add_once(suite.warnings, warning);
  }
  add_new_cases(suite.cases, std::move(cases));
  return suite;
}

std::set<std::string> operators_in_stock_suites() {
  std::set<std::string> names;
  std::error_code none_there;
  for (const auto& file : fs::recursive_directory_iterator(program_folder() / "suites", none_there)) {
    if (file.path().extension() != ".toml") continue;
    for (const TomlNode& sweep : TomlNode::read(file.path()).items_of("sweep")) {
      for (const std::string& name : sweep.texts_of("ops")) names.insert(name);
    }
  }
  return names;
}

}  // namespace

std::vector<std::string> stock_suites() {
  std::vector<std::string> names;
  std::error_code none_there;
  for (const auto& file : fs::directory_iterator(program_folder() / "suites", none_there)) {
    if (file.path().extension() == ".toml") names.push_back(file.path().stem());
  }
  std::sort(names.begin(), names.end());
  return names;
}

Suite load_suite(const std::string& name_or_path) { return load(locate(name_or_path, "")); }

bool is_in_a_stock_suite(const Operator& op) {
  static const std::set<std::string> listed = operators_in_stock_suites();
  return listed.contains(op.name);
}

void add_formula_cases(Suite& suite, const std::string& name_or_path, const std::vector<std::string>& ops) {
  if (!contains(stock_suites(), name_or_path)) return;
  for (const Operator& op : operators()) {
    if (!contains(ops, op.name) || is_in_a_stock_suite(op)) continue;
    const Narrowing narrowing = narrowing_for(op);
    if (!narrowing.text.empty()) suite.domains[op.name] = narrowing.text;
    add_new_cases(suite.cases, formula_cases(op, name_or_path, narrowing.settings));
  }
}

bool is_case_id(const std::string& text) {
  // Its formula may not be known yet.
  const std::string op = text.substr(0, text.find('/'));
  const size_t dash = op.find('-');
  const bool has_hash = dash != std::string::npos && op.size() - dash == 11 &&
                        op.find_first_not_of("0123456789abcdef", dash + 1) == std::string::npos;
  return (has_hash || contains(names_of(operators()), op)) && !text.ends_with(".toml") &&
         text.find('/') != std::string::npos && !fs::exists(text);
}

void add_new_cases(std::vector<Case>& cases, std::vector<Case> more) {
  std::unordered_set<std::string> ids;
  for (const Case& known : cases) ids.insert(known.id());
  for (Case& next : more) {
    if (ids.insert(next.id()).second) cases.push_back(std::move(next));
  }
}

}  // namespace normcheck
