#include "harness/session/dump.h"

#include "harness/files/json.h"
#include "harness/files/text_file.h"
#include "harness/report/progress.h"
#include "harness/run/machine.h"
#include "harness/run/plan.h"
#include "harness/session/session.h"
#include "harness/worker/operand.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

using IndexJson = nlohmann::ordered_json;

SavedTensor outline_of(const Tensor& tensor) { return {tensor.name, std::string(tensor.format->name), tensor.shape()}; }

SavedTensor copy_of(const Stored& stored) {
  SavedTensor saved = outline_of(*stored.tensor);
  saved.bytes.assign(reinterpret_cast<const char*>(stored.data), stored.tensor->rows * stored.row_bytes());
  return saved;
}

// Writes the case's file, and gives its entry in the index.
IndexJson dump_case(const Case& subject, const Declaration& declared, const std::filesystem::path& path) {
  const Problem& problem = subject.problem();
  IndexJson entry = {
      {"file", path.filename()}, {"case", subject.id()}, {"op", problem.op().name}, {"options", IndexJson::object()}};
  TensorFile file{.metadata = {{"op", problem.op().name}}};
  for (const Option& option : problem.op().options) {
    if (!option.told_to_kernels || (option.applies != nullptr && !option.applies(problem))) continue;
    const std::string text(option.kind == Option::Kind::type ? problem.type(option.name).name
                                                             : problem.text(option.name));
    file.metadata[option.name] = text;
    entry["options"][option.name] = option.choices.empty() ? IndexJson::parse(text) : IndexJson(text);
  }
  const auto list = [&](const Tensor& tensor) {
    entry[tensor.is_output ? "outputs" : "inputs"][tensor.name] = {{"dtype", tensor.format->name},
                                                                   {"shape", tensor.shape()}};
  };
  const Tensors tensors = subject.tensors();
  for (const Operand& input : make_inputs(subject, tensors)) {
    list(*input.stored().tensor);
    file.tensors.push_back(copy_of(input.stored()));
  }
  for (const Tensor& output : declared.outputs(problem)) {
    list(output);
    if (lists(declared.accumulates, output.name)) {
      file.tensors.push_back(copy_of(Operand(output, problem, true).stored()));
    } else if (path.extension() == ".json") {
      file.tensors.push_back(outline_of(output));  // the manifest says where it goes
    }
  }
  write_tensors(path, file);
  // The user's program may change the file, and the id cannot make these again.
  if (subject.saved()) write_tensors(saved_inputs_beside(path), {subject.saved()->tensors});
  return entry;
}

bool has_plain_layout(const Problem& problem) {
  return !problem.sets("pad") && !problem.sets("out_pad") && !problem.sets("misalign") && !problem.sets("in_place");
}

}  // namespace

std::filesystem::path saved_inputs_beside(std::filesystem::path file) {
  return file.replace_extension(".in.safetensors");
}

Dumped dump(const Order& order, const std::filesystem::path& folder, const std::string& ending) {
  std::vector<Case> cases = suite_of(order).cases;
  std::vector<const Operator*> ops;
  for (const Case& subject : cases) {
    if (!contains(ops, &subject.problem().op())) ops.push_back(&subject.problem().op());
  }
  std::vector<Backend> target(1);
  for (const Operator* op : ops)
    target[0].kernels.push_back({.name = "dump", .op = op->name, .declared = declaration_for(order, *op, ops)});
  // A case that is asked for by its id has all that it needs.
  const bool alone = is_case_id(order.subject);
  std::vector<Job> jobs = plan_jobs(cases, target, 0, !alone);
  std::erase_if(jobs, [&](const Job& job) {
    return !has_plain_layout(job.subject->problem()) || (!alone && !job.objections[0].empty());
  });
  if (jobs.empty()) reject("no case is left: files have no strides, and the rest needs more than is declared");
  for (const Job& job : jobs) require_room(job, 3 * job.bytes(), available_memory());
  if (std::filesystem::exists(folder / kDumpIndex))
    reject("{} holds a dump already, and perhaps its outputs; choose another folder", folder.string());
  require_writable_folder(folder);

  IndexJson declaration = IndexJson::object();
  for (const DeclarationField& field : kDeclarationFields)
    declaration[std::string(field.name)] = order.declared.*field.text;
  std::vector<std::string> entries;
  Progress progress("writing");
  for (const Job& job : jobs) {
    const std::string name = fmt::format("{:05}{}", entries.size() + 1, ending);
    entries.push_back(dump_case(*job.subject, job.kernels[0]->declared, folder / name).dump());
    progress(entries.size(), jobs.size());
  }
  write_files({{folder / kDumpIndex, fmt::format("{{\"version\":1,\n\"declaration\":{},\n\"cases\":[\n{}\n]}}\n",
                                                 declaration.dump(), join(entries, ",\n"))}});
  return {jobs.size(), cases.size() - jobs.size()};
}

DumpIndex DumpIndex::read(const std::filesystem::path& folder) {
  return at((folder / kDumpIndex).string(), [&] {
    constexpr uintmax_t kLargest = 1 << 30;
    const nlohmann::json root = parse_json_object(read_text(folder / kDumpIndex, kLargest));
    check_json_version(root);
    DumpIndex index;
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
