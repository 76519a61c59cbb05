#include "harness/session/judge_saved.h"

#include "harness/cases/recognize.h"
#include "harness/judge/element.h"
#include "harness/report/layout.h"
#include "harness/session/dump.h"
#include "harness/session/saved_kernel.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

struct Docket {
  void add(Case subject, SavedKernels::Record record) {
    const std::string place = record.place;
    const auto [other, is_new] = records.emplace(subject.id(), std::move(record));
    if (!is_new) reject("{} and {} have the same inputs; judge them apart", other->second.place, place);
    cases.push_back(std::move(subject));
  }

  std::vector<Case> cases;
  std::map<std::string, SavedKernels::Record> records;
};

// Outputs may also lie beside it, as in 00001.out.npz.
TensorFile read_with_outputs(const fs::path& path, const std::string& names, bool needs_all) {
  TensorFile file = read_tensors(path);
  for (const std::string& ending : tensor_file_endings()) {
    const fs::path beside = fs::path(path).replace_extension(".out" + ending);
    for (SavedTensor& tensor : fs::exists(beside) ? read_tensors(beside).tensors : std::vector<SavedTensor>()) {
      std::erase_if(file.tensors, [&](const SavedTensor& old) { return old.name == tensor.name; });
      file.tensors.push_back(std::move(tensor));
    }
  }
  at(path.string() + ": --names", [&] { rename_tensors(file, names, needs_all); });
  return file;
}

// Untyped bytes take the declared type, and so do unsigned ones, in which other tools keep what they have no type for.
void apply_types(TensorFile& file, const std::string& types) {
  for (const std::string& part : split(types, ',')) {
    const Setting setting = split_setting(part);
    SavedTensor* tensor = find_named(file.tensors, setting.key);
    if (tensor == nullptr || (tensor->type != kUntypedByte && tensor->type != "u8")) continue;
    if (format(setting.value).bytes == 1) tensor->type = setting.value;
  }
}

// A file that says by itself what its problem is. Outputs in another type than is usual need that declared.
void add_file(Docket& docket, TensorFile file, const std::string& place, const Order& order) {
  const Operator& op = operator_of(file, order.ops.empty() ? "" : order.ops.front());
  apply_types(file, order.declared.types);
  const Problem problem = recognize(
      op, file,
      declaration_for({.declared = {.options = order.declared.options}, .by_flags = order.by_flags}, op, {&op})
          .built_in(op));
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
  const Case subject(problem, InputKind(), 1, inputs_among(file.tensors, problem));
  docket.add(subject,
             {ignored.empty() ? place : fmt::format("{} (without its {}; see --names)", place, join(ignored, ", ")),
              [kept = std::make_shared<TensorFile>(std::move(file))] { return kept->tensors; }});
}

// The whole dump, or with `only` one file of it. Returns whether there was any.
bool add_dump(Docket& docket, const fs::path& folder, const fs::path& only, const std::string& names, Order& order) {
  if (!fs::exists(folder / kDumpIndex)) return false;
  const DumpIndex index = DumpIndex::read(folder);
  for (const auto& [path, id] : index.cases) {
    if (!only.empty() && path.filename() != only) continue;
    const auto read = [&names, path = path] {
      return fs::exists(path) ? read_with_outputs(path, names, false).tensors : std::vector<SavedTensor>();
    };
    const fs::path inputs = saved_inputs_beside(path);
    const SharedInputs saved = fs::exists(inputs) ? share_inputs(read_tensors(inputs).tensors) : nullptr;
    Case subject = at((folder / kDumpIndex).string(), [&, &id = id] { return Case::parse(id, {saved}); });
    if (!order.ops.empty() && !contains(order.ops, subject.problem().op().name)) continue;
    if (!order.dtypes.empty() && !contains(order.dtypes, subject.problem().dtype().name)) continue;
    docket.add(std::move(subject), {path, read});
  }
  if (docket.cases.empty()) return false;
  if (!order.declared.options.empty() || !order.declared.where.empty()) {
    reject("--options and --where change the cases, so they go with dump, not with judge");
  }
  order.declared = index.declared.with(order.declared);
  return true;
}

std::set<fs::path> files_in(const fs::path& folder) {
  std::set<fs::path> files;
  for (const auto& file : fs::directory_iterator(folder)) {
    if (is_tensor_file(file) && file.path().stem().extension() != ".out") files.insert(file);
  }
  if (files.empty() || fs::exists(folder / kDumpIndex)) reject("{} has no file to judge", folder.string());
  return files;
}

Report judge_docket(Docket docket, const std::string& title, Order& order, bool needs_every_output) {
  SavedKernels kernels(std::move(docket.records), docket.cases);
  order.library = kernels.path();
  Order as_they_are = order;
  as_they_are.declared.where = as_they_are.declared.options = "";
  std::vector<std::string> types = split(order.declared.types, ',');
  std::erase_if(types, [](const std::string& part) { return part.starts_with("x="); });
  as_they_are.declared.types = join(types, ",");
  Report report = prepare(as_they_are, {.name = title, .cases = std::move(docket.cases)});
  for (KernelInfo& kernel : report.backends[0].kernels) kernel.runs_once = true;
  sweep(report, order.by_flags);
  for (Result& result : report.judged.results) {
    const auto record = kernels.records.find(result.subject->id());
    if (record == kernels.records.end()) reject("{}: its tensors do not have the declared types", title);
    if (!record->second.missing.contains(result.output)) continue;
    const Tensors tensors = result.subject->tensors();
    const bool is_due = needs_every_output && order.declared.owes(*find_named(tensors, result.output));
    result = {result.subject,
              result.impl,
              result.output,
              result.contract,
              is_due ? Verdict::fail : Verdict::unsupported,
              is_due ? std::string(cause::kMissing) : fmt::format("{} {}", result.output, cause::kNotGiven)};
  }
  settle(report);
  std::map<std::string, std::string> places;
  for (const auto& [id, record] : kernels.records) places[id] = record.place;
  report.how_to_repeat = [places, needs_every_output](const Backend&, const Result& result) {
    return needs_every_output ? "in " + places.at(result.subject->id()) : "";
  };
  return report;
}

}  // namespace

Report judge_files(const fs::path& path, const std::string& names, Order& order) {
  if (!fs::exists(path)) reject("{}: there is no such file or folder", path.string());
  for (const std::string& name : order.ops) at("--op", [&] { find_operator(name); });
  for (const std::string& name : order.dtypes) at("--dtype", [&] { format(name); });
  Docket docket;
  const bool is_folder = fs::is_directory(path);
  const fs::path only = is_folder || path.filename() == kDumpIndex ? "" : path.filename();
  if (!add_dump(docket, is_folder ? path : path.parent_path(), only, names, order)) {
    if (order.ops.size() > 1) reject("--op: files of your own take one operator");
    for (const fs::path& file : is_folder ? files_in(path) : std::set{path}) {
      TensorFile tensors = read_with_outputs(file, names, true);
      at(file.string(), [&] { add_file(docket, std::move(tensors), file, order); });
    }
  }
  return judge_docket(std::move(docket), path, order, true);
}

Report judge_tensors(TensorFile tensors, Order& order) {
  Docket docket;
  add_file(docket, std::move(tensors), "judge", order);
  return judge_docket(std::move(docket), "the given tensors", order, false);
}

}  // namespace normcheck
