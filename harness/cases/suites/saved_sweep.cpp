#include "harness/cases/suites/saved_sweep.h"

#include "harness/cases/saved/recognize.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

Settings table_of(const TomlNode& entry, std::string_view key) {
  Settings settings;
  const TomlNode* table = entry.find(key);
  if (table == nullptr) return settings;
  for (const TomlNode& field : table->fields()) settings[field.name] = field.text();
  return settings;
}

Settings only_those_of(const Operator& op, Settings settings) {
  std::erase_if(settings, [&](const auto& setting) { return find_named(op.options, setting.first) == nullptr; });
  return settings;
}

// A file of a forward pass serves the backward one too, which generates what it needs besides.
void add_saved_cases(const Operator& op, TensorFile file, const Settings& options, std::vector<std::string> dtypes,
                     std::vector<Case>& cases) {
  const Operator& forward = forward_pass(op);
  const bool has_gradient = std::ranges::any_of(possible_tensors(op), [&](const Tensor& tensor) {
    return !tensor.is_output && !tensor.gradient_of.empty() && find_named(file.tensors, tensor.name) != nullptr;
  });
  const Operator& saved_by = has_gradient ? op : forward;
  const Problem saved = recognize(saved_by, file, only_those_of(saved_by, options));
  Settings settings = options;
  settings.merge(only_those_of(op, saved.settings()));
  if (dtypes.empty()) dtypes.emplace_back(saved.dtype().name);
  const SharedInputs inputs = inputs_among(file.tensors, saved);
  for (const std::string& dtype : dtypes)
    cases.emplace_back(Problem(op, dtype, saved.shape(), settings), InputKind(), 1, inputs);
}

}  // namespace

std::vector<Case> expand_saved(const TomlNode& entry, const std::filesystem::path& folder) {
  entry.allow_only({"files", "ops", "dtypes", "names", "options"});
  std::vector<std::string> names;
  for (const auto& [ours, theirs] : table_of(entry, "names")) names.push_back(fmt::format("{}={}", ours, theirs));
  const Settings options = table_of(entry, "options");
  const std::vector<std::string> dtypes = entry.texts_of("dtypes");
  std::vector<std::string> ops = entry.texts_of("ops");
  if (ops.empty()) ops.emplace_back();

  std::vector<Case> cases;
  for (const TomlNode& name : entry.items_of(entry.require("files").name)) {
    const std::filesystem::path path = folder / name.text();
    TensorFile file = at(name.place, [&] { return read_tensors(path); });
    at(name.place + ": " + path.string(), [&] {
      rename_tensors(file, join(names, ","), true);
      for (const std::string& op : ops) add_saved_cases(operator_of(file, op), file, options, dtypes, cases);
    });
  }
  return cases;
}

}  // namespace normcheck
