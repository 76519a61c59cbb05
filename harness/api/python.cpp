// What the Python package calls, through ctypes. It ships with that package, so this is no public interface.
#include <csignal>
#include <nlohmann/json.hpp>

#include "harness/api/guest.h"
#include "harness/files/text_file.h"
#include "harness/infer/infer.h"
#include "harness/run/interrupt.h"
#include "harness/session/judge_saved.h"
#include "harness/worker/library.h"
#include "harness/worker/worker.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

using Message = nlohmann::json;

template <class T>
const T* address_in(const Message& value) {
  return std::bit_cast<const T*>(value.get<uintptr_t>());
}

Order order_in(const Message& call) {
  Order order;
  const auto take = [&](const std::string& key, auto& field) { field = call.value(key, field); };
  take("suite", order.subject);
  take("impls", order.impls);
  take("python", order.python);
  take("ops", order.ops);
  take("dtypes", order.dtypes);
  take("known", order.known);
  take("jobs", order.jobs);
  take("timeout", order.timeout);
  for (const DeclarationField& field : kDeclarationFields) take(std::string(field.name), order.declared.*field.text);
  return order;
}

TensorFile tensors_in(const Message& call) {
  TensorFile file{.metadata = call.value("metadata", Settings())};
  for (const Message& given : call.at("tensors")) {
    widen_indices(
        file.tensors.emplace_back(SavedTensor{given.at("name"),
                                              given.at("type"),
                                              given.at("shape"),
                                              {address_in<char>(given.at("data")), given.at("size").get<size_t>()}}));
  }
  return file;
}

Message reply_with(Report& report, const Order& order) {
  const Conclusion end = conclude(report, order, true);
  return {{"ok", end.status == kPassed}, {"text", full_text(report, end)}, {"files", files_of(report)}};
}

// `library` is to hold the caller's table, if it gives one.
Order order_in(const Message& call, std::optional<LocalLibrary>& library) {
  Order order = order_in(call);
  if (call.contains("library")) order.library = library.emplace(address_in<nc_library>(call.at("library"))).path;
  return order;
}

Message infer_kernels(const Message& call) {
  std::optional<LocalLibrary> library;
  const std::vector<Inference> inferences = infer(order_in(call, library), 1);
  const Inference& first = inferences.front();
  Message reply = {{"text", describe(first)}, {"by_dtype", first.by_dtype}, {"declaration", nullptr}};
  for (const DeclarationField& field : kDeclarationFields) {
    const std::string text = first.declaration.value_or(Declaration()).*field.text;
    if (!text.empty()) reply["declaration"][std::string(field.name)] = text;
  }
  return reply;
}

Message check_kernels(const Message& call) {
  std::optional<LocalLibrary> library;
  const Order order = order_in(call, library);
  Report report = prepare(order);
  sweep(report, false);
  settle(report);
  return reply_with(report, order);
}

Message judge_given(const Message& call) {
  Order order = order_in(call);
  Report report = judge_tensors(tensors_in(call), order);
  order.ops.clear();
  return reply_with(report, order);
}

Message describe_operator(const Message& call) {
  const Operator& op = find_operator(call.at("op").get<std::string>());
  Message reply = {{"inputs", Message::array()}, {"outputs", Message::array()}};
  for (const Tensor& tensor : possible_tensors(op))
    reply[tensor.is_output ? "outputs" : "inputs"].push_back(tensor.name);
  for (const Option& option : op.options) {
    constexpr std::array kKinds = {"flag", "number", "integer", "choice", "type"};
    reply["options"][option.name] = {{"kind", kKinds[static_cast<size_t>(option.kind)]},
                                     {"default", option.fallback},
                                     {"feature", option.feature},
                                     {"told", option.told_to_kernels}};
  }
  reply["has_backward"] = find_named(operators(), op.name + "_backward") != nullptr;
  return reply;
}

Message nearest_width(const Message& call) {
  const Operator& op = find_operator(call.at("op").get<std::string>());
  const Region domain(order_in(call).declared.checked(op, {&op}).where, op);
  return {{"cols", domain.nearest("cols", call.at("cols")).value_or(call.at("cols"))}};
}

Message save_tensors(const Message& call) {
  write_tensors(call.at("path").get<std::string>(), tensors_in(call));
  return Message::object();
}

Message save_files(const Message& call) {
  const std::string folder = call.at("folder");
  require_writable_folder(folder);
  write_files(folder, call.at("files"));
  return Message::object();
}

Message answer_python(const Message& call) {
  const std::map<std::string, Message (*)(const Message&)> functions = {
      {"check", check_kernels},        {"infer", infer_kernels},         {"judge", judge_given},
      {"operator", describe_operator}, {"nearest_width", nearest_width}, {"save_tensors", save_tensors},
      {"save_files", save_files}};
  const Guest guest;
  return functions.at(call.at("function"))(call);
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
