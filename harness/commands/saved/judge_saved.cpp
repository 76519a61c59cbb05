#include "harness/commands/saved/judge_saved.h"

#include "harness/cases/formula_file.h"
#include "harness/cases/saved/recognize.h"
#include "harness/commands/saved/dump.h"
#include "harness/commands/saved/saved_kernel.h"
#include "harness/judge/element.h"
#include "harness/results/run_folder.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

struct SavedCases {
  void add(Case test_case, SavedKernels::Record record) {
    const std::string place = record.place;
    const auto [other, is_new] = records.emplace(test_case.id(), std::move(record));
    if (!is_new) reject("{} and {} have the same inputs; judge them apart", other->second.place, place);
    cases.push_back(std::move(test_case));
  }

  std::vector<std::string> warnings;
  std::vector<Case> cases;
  std::map<std::string, SavedKernels::Record> records;
};

// Outputs may also lie beside it, as in 00001.out.npz.
TensorFile read_with_outputs(const fs::path& path, const std::string& names, bool needs_all) {
  TensorFile file = read_tensors(path);
  for (const std::string& ending : fs::is_directory(path) ? std::vector<std::string>() : tensor_file_endings()) {
    const fs::path beside = fs::path(path).replace_extension(".out" + ending);
    for (SavedTensor& tensor : fs::exists(beside) ? read_tensors(beside).tensors : std::vector<SavedTensor>()) {
      std::erase_if(file.tensors, [&](const SavedTensor& old) { return old.name == tensor.name; });
      file.tensors.push_back(std::move(tensor));
    }
  }
  at(path.string() + ": --names", [&] { rename_tensors(file, names, needs_all); });
  return file;
}

// A file that says by itself what its problem is. Outputs in another type than is usual need that declared.
void add_file(SavedCases& found, TensorFile file, const std::string& place, const RunOptions& options) {
  const Operator& op = operator_of(file, options.ops.empty() ? "" : options.ops.front());
  resolve_aliases(op, file);
  Settings types;
  for (const std::string& part : split(options.declared.types, ','))
    types[split_setting(part).key] = split_setting(part).value;
  apply_types(op, file, types, options.dtypes.size() == 1 ? options.dtypes.front() : "");
  const RunOptions built_in{.declared = {.options = options.declared.options}, .by_flags = options.by_flags};
  const Problem problem = recognize(op, file, declaration_for(built_in, op, {}).built_in);
  const Tensors tensors = op.tensors(problem);
  for (const Tensor& tensor : tensors) {
    SavedTensor* saved = find_named(file.tensors, tensor.name);
    if (tensor.is_output || (saved == nullptr && has_default(problem, tensor))) continue;
    if (saved == nullptr) reject("{} is missing; the tensors are: {}", tensor.name, join(names_of(file.tensors), ", "));
    require_fit(*saved, tensor);
  }
  std::vector<std::string> ignored;
  for (const SavedTensor& saved : file.tensors) {
    if (find_named(possible_tensors(op), saved.name) == nullptr) ignored.push_back(saved.name);
    if (find_named(possible_tensors(op), saved.name) != nullptr && find_named(tensors, saved.name) == nullptr) {
      reject("it has {}, for which its other tensors and options leave no place", saved.name);
    }
  }
  if (!ignored.empty())
    found.warnings.push_back(
        fmt::format("{} has tensors that were not judged: {}; see --names", place, valid_utf8(join(ignored, ", "))));
  const Case test_case(problem, InputKind(), 1, inputs_among(file.tensors, problem));
  found.add(test_case,
            {ignored.empty() ? place : fmt::format("{} (without its {}; see --names)", place, join(ignored, ", ")),
             [kept = std::make_shared<TensorFile>(std::move(file))] { return kept->tensors; }});
}

// A call that `watch` has saved names its formula's file and its contract.
void take_declared(const TensorFile& file, const fs::path& path, RunOptions& options) {
  const Settings& said = file.metadata;
  if (said.contains("formula") && options.ops.empty()) operator_or_formula(said.at("formula"), path.parent_path());
  if (said.contains("contract") && options.declared.contract.empty()) options.declared.contract = said.at("contract");
}

// The whole dump, or with `only` one file of it. Returns whether there was any.
bool add_dump(SavedCases& found, const fs::path& folder, const fs::path& only, const std::string& names,
              RunOptions& options) {
  if (!fs::exists(folder / kDumpIndex)) return false;
  const DumpIndex index = DumpIndex::read(folder);
  for (const auto& [path, id] : index.cases) {
    if (!only.empty() && path.filename() != only) continue;
    const auto read = [&names, path = path] {
      return fs::exists(path) ? read_with_outputs(path, names, false).tensors : std::vector<SavedTensor>();
    };
    const fs::path inputs = saved_inputs_beside(path);
    const SharedInputs saved = fs::exists(inputs) ? share_inputs(read_tensors(inputs).tensors) : nullptr;
    Case test_case = at((folder / kDumpIndex).string(), [&, &id = id] { return Case::parse(id, {saved}); });
    if (!options.ops.empty() && !contains(options.ops, test_case.problem().op().name)) continue;
    if (!options.dtypes.empty() && !contains(options.dtypes, test_case.problem().dtype().name)) continue;
    found.add(std::move(test_case), {path, read});
  }
  if (found.cases.empty()) return false;
  if (!options.declared.options.empty() || !options.declared.where.empty()) {
    reject("--options and --where change the cases, so they go with dump, not with judge");
  }
  options.declared = index.declared.with(options.declared);
  return true;
}

// A folder with .npy files is one case, and so is each such folder in it.
std::set<fs::path> files_in(const fs::path& folder) {
  std::set<fs::path> files;
  if (is_tensor_file(folder)) files.insert(folder);
  for (const auto& file : fs::directory_iterator(folder)) {
    if (is_tensor_file(file) && file.path().stem().extension() != ".out") files.insert(file);
  }
  if (fs::exists(folder / kDumpIndex)) files.clear();
  return files;
}

// What lies in the folder, may hold tensors, and belongs to none of its cases.
std::vector<std::string> passed_over(const fs::path& folder, const SavedCases& found, const std::set<fs::path>& files) {
  constexpr std::array kNoTensors = {".md", ".txt", ".log", ".csv", ".toml", ".py", ".sh", ".html", ".xml", ".png"};
  const auto stem_of = [](const fs::path& file) {
    const std::string name = file.filename();
    return name.substr(0, name.find('.'));
  };
  std::set<std::string> stems = {stem_of(kDumpIndex), ""};  // of which outputs and raw data go with the case's file
  for (const fs::path& file : files) stems.insert(stem_of(file));
  for (const auto& entry : found.records) stems.insert(stem_of(entry.second.place));
  const bool has_manifest =
      std::ranges::any_of(files, [](const fs::path& file) { return file.extension() == ".json"; });
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(folder), fs::directory_iterator())) {
    const std::string ending = lowercase(file.extension().string());
    const bool is_folder = fs::is_directory(file);
    const bool is_read = is_folder ? files.contains(file)
                         : ending == ".npy"
                             ? files.contains(folder)
                             : (is_tensor_file(file) || ending == ".bin") && stems.contains(stem_of(file));
    const bool is_harmless =
        stem_of(file).empty() || (is_folder ? fs::exists(file / "run.json") || fs::exists(file / kJournalName)
                                            : contains(kNoTensors, ending) || (ending == ".bin" && has_manifest));
    if (is_read || is_harmless) continue;
    by_reason[is_folder                                  ? "judge does not look into folders; name each by itself"
              : is_tensor_file(file) || ending == ".npy" ? "it belongs to no case"
                                                         : why_unreadable(file)]
        .push_back(valid_utf8(file.filename().string()));
  }
  std::vector<std::string> warnings;
  warnings.reserve(by_reason.size());
  for (const auto& [reason, names] : by_reason)
    warnings.push_back(fmt::format("in {}, not judged: {} ({})", folder.string(), join(names, ", "), reason));
  return warnings;
}

SavedRun judge_cases(SavedCases found, const std::string& title, RunOptions options, bool are_files) {
  SavedKernels kernels(std::move(found.records), found.cases);
  options.library = kernels.path();
  // The tensors have settled these.
  std::vector<std::string> types = split(options.declared.types, ',');
  std::erase_if(types, [&](const std::string& part) {
    const Tensors tensors = found.cases.front().tensors();
    const Tensor* tensor = find_named(tensors, split_setting(part).key);
    return tensor != nullptr && !tensor->is_output && tensor->format == &found.cases.front().problem().dtype();
  });
  options.declared.types = join(types, ",");
  options.declared.where = options.declared.options = "";
  Sweep sweep = prepare(options, {.name = title, .cases = std::move(found.cases), .warnings = found.warnings});
  for (KernelInfo& kernel : sweep.backends[0].kernels) kernel.runs_once = true;
  run_sweep(sweep, options.by_flags);
  for (Result& result : sweep.judged.results) {
    const auto record = kernels.records.find(result.test_case->id());
    if (record == kernels.records.end()) reject("{}: its tensors do not have the declared types", title);
    if (are_files) sweep.sources[record->first] = record->second.place;
    if (!record->second.missing.contains(result.output)) continue;
    const Tensors tensors = result.test_case->tensors();
    const std::string& feature = find_named(tensors, result.output)->feature;
    const bool is_due = are_files && (feature.empty() || contains(split(options.declared.supports, ','), feature));
    result = {result.test_case,
              result.impl,
              result.output,
              result.contract,
              is_due ? Verdict::fail : Verdict::unsupported,
              is_due ? std::string(cause::kMissing) : fmt::format("{} {}", result.output, cause::kNotGiven)};
    result.absence = Absence::not_given;
  }
  settle(sweep);
  return save(sweep);
}

}  // namespace

SavedRun judge_files(const fs::path& path, const std::string& names, RunOptions options) {
  if (!fs::exists(path)) reject("{}: there is no such file or folder", path.string());
  for (const std::string& name : options.ops) at("--op", [&] { find_operator(name); });
  for (const std::string& name : options.dtypes) at("--dtype", [&] { format(name); });
  options.may_be_on_gpu = true;
  SavedCases found;
  const bool is_folder = fs::is_directory(path);
  const fs::path only = is_folder || path.filename() == kDumpIndex ? "" : path.filename();
  const bool is_dump = add_dump(found, is_folder ? path : path.parent_path(), only, names, options);
  const std::set<fs::path> files = is_dump ? std::set<fs::path>() : is_folder ? files_in(path) : std::set{path};
  if (!is_dump && options.ops.size() > 1) reject("--op: files of your own take one operator");
  for (const fs::path& file : files) {
    throw_if_interrupted();
    TensorFile tensors = read_with_outputs(file, names, true);
    at(file.string(), [&] {
      take_declared(tensors, file, options);
      add_file(found, std::move(tensors), file, options);
    });
  }
  // A dump that is narrowed to some of its cases has files of others.
  if (is_folder && (!is_dump || (options.ops.empty() && options.dtypes.empty())))
    found.warnings = found.warnings + passed_over(path, found, files);
  if (found.cases.empty())
    reject("{} has no file to judge{}{}", path.string(), found.warnings.empty() ? "" : "; ",
           join(found.warnings, "; "));
  std::map<std::string, std::string, std::less<>> places;
  for (const auto& [id, record] : found.records) places[id] = record.place;
  SavedRun run = judge_cases(std::move(found), path, std::move(options), true);
  // A dump has hard cases on purpose. Each file of the user's own is something that was asked for.
  for (const AccuracyRow& row : run.accuracy) {
    if (!is_dump && row.verdict == Verdict::undecided)
      run.manifest.judged[fmt::format("{} in {}", row.output, places.find(row.id)->second)] = false;
  }
  return run;
}

SavedRun judge_tensors(TensorFile tensors, RunOptions options) {
  SavedCases found;
  add_file(found, std::move(tensors), "judge", options);
  options.ops.clear();
  return judge_cases(std::move(found), "the given tensors", std::move(options), false);
}

}  // namespace normcheck
