// What the Python package calls, through ctypes. It ships with that package, so this is no public interface.
#include <csignal>
#include <nlohmann/json.hpp>
#include <ranges>

#include "harness/commands/dispatcher.h"
#include "harness/commands/infer/infer.h"
#include "harness/commands/saved/in_place.h"
#include "harness/commands/saved/judge_saved.h"
#include "harness/diagnosis/causes/table.h"
#include "harness/frontends/c/embedding.h"
#include "harness/frontends/python/calls.h"
#include "harness/frontends/python/recorder.h"
#include "harness/results/run_folder.h"
#include "harness/run/call/library.h"
#include "reference/language/formula.h"
#include "reference/operators/formula/formulas.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/machine.h"

namespace normcheck {
namespace {

RunOptions options_in(const Message& call) {
  RunOptions options{.needs_both_passes = true};
  const auto take = [&](const std::string& key, auto& field) { field = call.value(key, field); };
  take("suite", options.suite);
  take("impls", options.impls);
  take("python", options.python);
  take("ops", options.ops);
  take("dtypes", options.dtypes);
  take("known", options.known);
  take("jobs", options.jobs);
  take("timeout", options.timeout);
  take("strict", options.strict);
  take("off_cpu", options.may_be_on_gpu);
  take("search", options.search);
  take("seed", options.seed);
  for (const DeclarationField& field : kDeclarationFields) take(std::string(field.name), options.declared.*field.text);
  return options;
}

Message reply_with(const SavedRun& run, const std::string& text = "") {
  const Conclusion end = conclude(run);
  return {{"ok", end.status == kPassed},
          {"is_undecided", end.status == kBadInput},
          {"text", text.empty() ? full_text(run) : text},
          {"warnings", end.warnings},
          {"files", files_of(run)}};
}

// `library` is to hold the caller's table, if it gives one.
RunOptions options_in(const Message& call, std::optional<LocalLibrary>& library) {
  RunOptions options = options_in(call);
  if (call.contains("library")) options.library = library.emplace(address_in<nc_library>(call.at("library"))).path;
  return options;
}

Message infer_kernels(const Message& call) {
  std::optional<LocalLibrary> library;
  const std::vector<Inference> inferences = infer(options_in(call, library), 1);
  const Inference& first = inferences.front();
  Message reply = {{"text", describe(first)}, {"by_dtype", first.by_dtype}, {"declaration", nullptr}};
  for (const DeclarationField& field : kDeclarationFields) {
    const std::string text = first.declaration.value_or(DeclarationText()).*field.text;
    if (!text.empty()) reply["declaration"][std::string(field.name)] = text;
  }
  return reply;
}

Message check_kernels(const Message& call) {
  std::optional<LocalLibrary> library;
  return reply_with(check(options_in(call, library)));
}

// The formulas that are added while it lives go with it. `match` makes one for each shape that it meets.
class PassingFormulas {
 public:
  PassingFormulas() = default;
  PassingFormulas(const PassingFormulas&) = delete;
  PassingFormulas& operator=(const PassingFormulas&) = delete;
  ~PassingFormulas() {
    for (const Operator& op : operators() | std::views::drop(count_)) forget_causes(op);
    keep_operators(count_);
  }

 private:
  size_t count_ = operators().size();
};

Message judge_given(const Message& call) {
  const PassingFormulas passing;
  RunOptions options = options_in(call);
  if (call.contains("formula"))
    options.ops = {add_formula(call.at("formula"), call.value("file", "the traced formula")).name};
  if (call.value("backward", false)) options.ops = {backward_pass(find_operator(options.ops.front()))->name};
  const std::vector<BorrowedTensor> borrowed = borrowed_in(call);
  options.names_commit = false;  // to ask git takes longer than most verdicts do, so it waits until they are saved
  const std::optional<SavedRun> run = call.value("only_verdicts", false) ? judge_in_place(borrowed, options)
                                      : call.contains("formula")         ? std::nullopt
                                                                         : pass_in_place(borrowed, options);
  Message reply = reply_with(run ? *run : judge_tensors(tensors_in(call), options));
  reply["has_causes"] = !run;
  return reply;
}

Message judge_one_call(const Message& call) { return rows_of_call(call, options_in(call)); }

Message conclude_calls(const Message& call) {
  const SavedRun run = run_of_calls(call);
  return reply_with(run, conclude(run).line());
}

Message name_pass(const Message& call) {
  return {{"name", lone_pass(call.at("formula"), call.at("file"), call.at("backward")).plain_name()}};
}

Message check_contract(const Message& call) {
  return {{"contract", Contract::parse(call.at("contract").get<std::string>()).text()}};
}

Message name_commit(const Message& /*call*/) { return {{"commit", current_commit()}}; }

// The inputs that are vectors along a dimension of the first input, each with that dimension.
std::map<std::string, std::string> widths_of(const Operator& op) {
  std::map<std::string, std::string> widths;
  for (const formula::Input& input : op.lines->inputs) {
    if (input.axes.size() == 1 && contains(op.lines->inputs.front().axes, input.axes[0]))
      widths[input.name] = input.axes[0];
  }
  return widths;
}

// All that Python knows of an operator. See _operator.py.
Message described(const Operator& op) {
  const Operator* backward = backward_pass(op);
  Message reply = {{"name", op.name},
                   {"forward", op.forward},
                   {"backward", backward == nullptr ? "" : backward->name},
                   {"by_position", op.by_position},
                   {"recomputing", op.recomputing},
                   {"autograd_contract", op.autograd_contract},
                   {"is_layer", op.is_layer},
                   {"widths", widths_of(op)},
                   {"formula", op.formula},
                   {"overwrites", op.overwrites}};
  const Tensors usual = op.tensors(Problem::example(op, op.dtypes.front()));
  for (const Tensor& tensor : possible_tensors(op)) {
    reply["tensors"].push_back({{"name", tensor.name},
                                {"is_output", tensor.is_output},
                                {"is_main", tensor.is_main},
                                {"is_saved", tensor.is_saved},
                                {"is_weight", tensor.extent == Tensor::Extent::shared},
                                {"is_usual", find_named(usual, tensor.name) != nullptr},
                                {"feature", tensor.feature},
                                {"is_boolean", tensor.is_boolean},
                                {"holds_integers", tensor.format->is_integer()},
                                {"gradient_of", tensor.gradient_of},
                                {"view_of", tensor.view_of},
                                {"aliases", tensor.aliases},
                                {"axes", tensor.axes}});
  }
  for (const Option& option : op.options) {
    constexpr std::array kKinds = {"flag", "number", "integer", "choice", "type"};
    reply["options"].push_back({{"name", option.name},
                                {"kind", kKinds[static_cast<size_t>(option.kind)]},
                                {"default", option.fallback},
                                {"feature", option.feature},
                                {"is_told", option.told_to_kernels},
                                {"aliases", option.aliases}});
  }
  return reply;
}

Message describe_operator(const Message& call) {
  return described(operator_or_formula(call.at("op").get<std::string>()));
}

// Null if it has no backward pass.
Message describe_gradient(const Message& call) {
  const PassingFormulas passing;
  const Operator* backward = backward_pass(add_formula(call.at("formula"), "formula.toml"));
  return {{"backward", backward == nullptr ? Message() : described(*backward)}};
}

Message draw_passing(const Message& call) {
  const PassingFormulas passing;
  return draw_inputs(call);
}

Message add_formula_text(const Message& call) { return {{"name", add_formula(call.at("text"), call.at("file")).name}}; }

Message save_text(const Message& call) {
  write_files({{call.at("path").get<std::string>(), call.at("text").get<std::string>()}});
  return Message::object();
}

Message list_operators(const Message& /*call*/) { return {{"names", names_of(operators())}}; }

// The choice of an option under which a case, with these types, has these outputs: "scaling=per_row". Empty if none.
Message find_choice(const Message& call) {
  const Case test_case = Case::parse(call.at("id").get<std::string>());
  const Operator& op = test_case.problem().op();
  const Problem typed = test_case.problem().with(Declaration::parse(options_in(call).declared, op).built_in);
  const auto has_them = [given = tensors_in(call).tensors](const Tensors& tensors) {
    return std::ranges::all_of(given, [&](const SavedTensor& one) {
      const Tensor* due = find_named(tensors, one.name);
      return due != nullptr && due->is_output && due->format->name == one.type && (due->rank == 0) == one.shape.empty();
    });
  };
  for (const Option& option : has_them(op.tensors(typed)) ? Options() : op.options) {
    for (const std::string& value : option.kind == Option::Kind::choice ? option.choices : std::vector<std::string>()) {
      if (has_them(op.tensors(typed.with({{option.name, value}})))) return {{"choice", option.name + "=" + value}};
    }
  }
  return {{"choice", ""}};
}

// A size of the dimension `width`, and a value of each option, that a declaration admits.
Message example_layer(const Message& call) {
  const Operator& op = find_operator(call.at("op").get<std::string>());
  const Declaration declared = Declaration::parse(options_in(call).declared, op);
  const Dimension& width = require_named(op.dimensions, "dimension", call.at("width").get<std::string>());
  const int64_t usual = width.under(op.options, declared.built_in).next_from(64);
  Message reply = {{"width", declared.domain.nearest(width.name, usual).value_or(usual)}};
  for (const Option& option : op.options) reply[option.name] = option.value_in(declared.built_in);
  return reply;
}

Message save_tensors(const Message& call) {
  write_tensors(call.at("path").get<std::string>(), tensors_in(call));
  return Message::object();
}

// From here on, the files of an earlier run do not pass for the latest.
Message begin_run(const Message& call) {
  const RunFolder folder(call.at("folder").get<std::string>());
  return Message::object();
}

Message save_files(const Message& call) {
  RunFolder(call.at("folder").get<std::string>()).save(call.at("files"));
  return Message::object();
}

Message answer_python(const Message& call) {
  const std::map<std::string, Message (*)(const Message&)> functions = {
      {"check", check_kernels},           {"infer", infer_kernels},         {"judge", judge_given},
      {"operator", describe_operator},    {"example_layer", example_layer}, {"save_tensors", save_tensors},
      {"save_files", save_files},         {"operators", list_operators},    {"find_choice", find_choice},
      {"add_formula", add_formula_text},  {"save_text", save_text},         {"commit", name_commit},
      {"record_by", take_recorder},       {"draw", draw_passing},           {"gradient", describe_gradient},
      {"other_sides", find_other_sides},  {"judge_call", judge_one_call},   {"name_pass", name_pass},
      {"check_contract", check_contract}, {"begin_run", begin_run},         {"conclude_calls", conclude_calls}};
  const Embedding embedding;
  Message reply = functions.at(call.at("function"))(call);
  throw_if_interrupted();
  return reply;
}

}  // namespace
}  // namespace normcheck

#pragma GCC visibility push(default)
extern "C" {

// JSON in and out. The reply holds until the thread's next call.
const char* normcheck_python_call(const char* call) {
  using normcheck::Message;
  Message reply;
  try {
    reply = normcheck::answer_python(Message::parse(call));
  } catch (const normcheck::InputError& error) {
    reply = {{"rejected", error.what()}};
  } catch (const normcheck::Interrupted&) {
    reply = {{"interrupted", true}};
  } catch (const std::exception& error) {
    reply = {{"broken", error.what()}};
  }
  thread_local std::string text;
  text = reply.dump(-1, ' ', false, Message::error_handler_t::replace);
  return text.c_str();
}

void normcheck_python_interrupt() { normcheck::note_interrupt(SIGINT); }

void normcheck_python_serve(normcheck::Opener opener) {
  normcheck::open_libraries_with(opener);
  normcheck::serve();
}
}
#pragma GCC visibility pop
