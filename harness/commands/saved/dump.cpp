#include "harness/commands/saved/dump.h"

#include "harness/commands/sweep/sweep.h"
#include "harness/run/call/operand.h"
#include "harness/run/plan.h"
#include "support/files/json.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/machine.h"
#include "support/progress.h"
#include "support/text.h"

namespace normcheck {
namespace {

using IndexJson = nlohmann::ordered_json;

// Writes the case's file, and gives its entry in the index.
IndexJson dump_case(const Case& test_case, const Declaration& declared, const std::filesystem::path& path) {
  const Problem& problem = test_case.problem();
  const bool keeps_rank = declared.keeps_rank(problem.op());
  const auto outline_of = [&](const Tensor& tensor) {
    return SavedTensor{tensor.name, std::string(tensor.format->name), keeps_rank ? tensor.shape : tensor.flat_shape()};
  };
  const auto copy_of = [&](const Stored& stored) {
    SavedTensor saved = outline_of(*stored.tensor);
    saved.bytes.assign(reinterpret_cast<const char*>(stored.data), stored.tensor->rows * stored.row_bytes());
    return saved;
  };
  IndexJson entry = {
      {"file", path.filename()}, {"case", test_case.id()}, {"op", problem.op().name}, {"options", IndexJson::object()}};
  TensorFile file{.metadata = {{"op", problem.op().name}}};
  for (const Option& option : problem.op().options) {
    if (!option.told_to_kernels || (option.applies != nullptr && !option.applies(problem))) continue;
    std::string text(option.kind == Option::Kind::type ? problem.type(option.name).name : problem.text(option.name));
    if (option.name == kRowDims && !keeps_rank) text = "1";  // of the tensors as they are written
    file.metadata[option.name] = text;
    entry["options"][option.name] = option.choices.empty() ? IndexJson::parse(text) : IndexJson(text);
  }
  const auto list = [&](const Tensor& tensor) {
    entry[tensor.is_output ? "outputs" : "inputs"][tensor.name] = {{"dtype", tensor.format->name},
                                                                   {"shape", outline_of(tensor).shape}};
  };
  const Tensors tensors = test_case.tensors();
  for (const Operand& input : make_inputs(test_case, tensors)) {
    list(*input.stored().tensor);
    file.tensors.push_back(copy_of(input.stored()));
  }
  for (const Tensor& output : declared.outputs(problem)) {
    list(output);
    if (contains(declared.accumulates, output.name)) {
      file.tensors.push_back(copy_of(Operand(output, problem, true).stored()));
    } else if (path.extension() == ".json") {
      file.tensors.push_back(outline_of(output));  // the manifest says where it goes
    }
  }
  write_tensors(path, file);
  // The user's program may change the file, and the id cannot make these again.
  if (test_case.saved()) write_tensors(saved_inputs_beside(path), {test_case.saved()->tensors});
  return entry;
}

bool has_plain_layout(const Problem& problem) {
  return std::ranges::none_of(problem.op().options,
                              [&](const Option& one) { return one.is_layout && problem.sets(one.name); });
}

}  // namespace

std::filesystem::path saved_inputs_beside(std::filesystem::path file) {
  return file.replace_extension(".in.safetensors");
}

Dumped dump(const RunOptions& options, const std::filesystem::path& folder, const std::string& ending) {
  Suite suite = suite_of(options);
  std::vector<Case>& cases = suite.cases;
  std::vector<const Operator*> ops;
  for (const Case& test_case : cases) add_once(ops, &test_case.problem().op());
  std::vector<Backend> target(1);
  for (const Operator* op : ops)
    target[0].kernels.push_back({.name = "dump", .op = op->name, .declared = declaration_for(options, *op, ops)});
  // A case that is asked for by its id has all that it needs.
  const bool alone = is_case_id(options.suite);
  std::vector<Job> jobs = plan_jobs(cases, target, 0, !alone);
  std::erase_if(jobs, [&](const Job& job) {
    return !has_plain_layout(job.test_case->problem()) || (!alone && !job.skip_reasons[0].empty());
  });
  if (jobs.empty()) reject("no case is left: files have no strides, and the rest needs more than is declared");
  for (const Job& job : jobs) require_room(job, 3 * job.bytes(), available_memory());
  if (std::filesystem::exists(folder / kDumpIndex))
    reject("{} holds a dump already, and perhaps its outputs; choose another folder", folder.string());
  require_writable_folder(folder);

  IndexJson declaration = IndexJson::object();
  for (const DeclarationField& field : kDeclarationFields)
    declaration[std::string(field.name)] = options.declared.*field.text;
  std::vector<std::string> entries;
  Progress progress("writing");
  for (const Job& job : jobs) {
    const std::string name = fmt::format("{:05}{}", entries.size() + 1, ending);
    entries.push_back(dump_case(*job.test_case, job.kernels[0]->declared, folder / name).dump());
    progress(entries.size(), jobs.size());
  }
  std::vector<std::string> names;
  names.reserve(ops.size());
  for (const Operator* op : ops) names.push_back(op->name);
  IndexJson formulas = IndexJson::object();
  for (const auto& [file, text] : formulas_of(names)) formulas[file] = text;
  write_files({{folder / kDumpIndex,
                fmt::format("{{\"version\":1,\n\"declaration\":{},\n{}\"cases\":[\n{}\n]}}\n", declaration.dump(),
                            formulas.empty() ? "" : "\"formulas\":" + formulas.dump() + ",\n", join(entries, ",\n"))}});
  return {jobs.size(), cases.size() - jobs.size(), suite.warnings};
}

DumpIndex DumpIndex::read(const std::filesystem::path& folder) {
  return at((folder / kDumpIndex).string(), [&] {
    constexpr uintmax_t kLargest = 1 << 30;
    const nlohmann::json root = parse_json_object(read_text(folder / kDumpIndex, kLargest));
    check_json_version(root);
    DumpIndex index;
    for (const auto& formula : json_settings(root, "formulas")) add_formulas({formula});
    for (const auto& [name, text] : json_settings(root, "declaration")) {
      index.declared.*require_named(kDeclarationFields, "field", name).text = text;
    }
    for (const nlohmann::json& entry : json_field(root, "cases")) {
      index.cases.emplace_back(folder / json_text(entry, "file"), json_text(entry, "case"));
    }
    if (index.cases.empty()) reject("it lists no case");
    return index;
  });
}

}  // namespace normcheck
