#include "harness/cases/suite.h"

#include <unordered_set>

#include "harness/cases/saved_sweep.h"
#include "harness/cases/sweep.h"
#include "harness/files/text_file.h"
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

Suite load(const fs::path& path, std::vector<fs::path> including) {
  const TomlNode root = TomlNode::read(path);
  root.allow_only({"version", "description", "every_kernel", "include", "cases", "sweep", "saved"});
  including.push_back(fs::canonical(path));

  Suite suite{.name = path.stem()};
  if (const TomlNode* description = root.find("description")) suite.description = description->text();
  if (const TomlNode* every = root.find("every_kernel")) {
    suite.every_kernel = at(every->place, [&text = every->text()] { return parse_flag(text); });
  }
  std::vector<Case> cases;
  const auto add = [&](std::vector<Case> more) {
    std::move(more.begin(), more.end(), std::back_inserter(cases));
    if (cases.size() > kMostCases) reject("{}: it has more than {} cases", path.string(), kMostCases);
  };
  for (const TomlNode& name : root.items_of("include")) {
    add(at(name.place, [&, &text = name.text()] {
      const fs::path other = locate(text, path.parent_path());
      if (contains(including, fs::weakly_canonical(other))) reject("'{}' includes itself", text);
      return load(other, including).cases;
    }));
  }
  for (const TomlNode& id : root.items_of("cases"))
    add({at(id.place, [&text = id.text()] { return Case::parse(text); })});
  for (const TomlNode& sweep : root.items_of("sweep")) add(expand_sweep(sweep, path.parent_path()));
  for (const TomlNode& entry : root.items_of("saved")) add(expand_saved(entry, path.parent_path()));
  if (cases.empty()) reject("{}: it has no [[sweep]], no [[saved]], no cases and no include", path.string());
  add_new_cases(suite.cases, std::move(cases));
  return suite;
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

Suite load_suite(const std::string& name_or_path) { return load(locate(name_or_path, ""), {}); }

bool is_case_id(const std::string& text) {
  return find_named(operators(), text.substr(0, text.find('/'))) != nullptr && !text.ends_with(".toml") &&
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
