#include "harness/frontends/python/recorder.h"

#include "harness/cases/generator.h"
#include "harness/cases/recording.h"
#include "reference/operators/formula/formulas.h"
#include "support/interrupt.h"

namespace normcheck {
namespace {

// Those of the forward pass.
std::vector<SavedTensor> inputs_of(const Case& test_case) {
  Generator generator(test_case);
  std::vector<SavedTensor> inputs;
  for (const Tensor& tensor : test_case.tensors()) {
    if (tensor.is_output || !tensor.gradient_of.empty()) continue;
    SavedTensor& input = inputs.emplace_back(SavedTensor{tensor.name, std::string(tensor.format->name), tensor.shape});
    for (int64_t row = 0; row < tensor.rows; ++row) {
      const std::span<const std::byte> codes = generator.codes(tensor.name, row);
      input.bytes.append(reinterpret_cast<const char*>(codes.data()), codes.size());
    }
  }
  return inputs;
}

// It points into `inputs`.
Message described(const Case& test_case, const std::vector<SavedTensor>& inputs) {
  const Problem& problem = test_case.problem();
  Message message = {
      {"op", forward_pass(problem.op()).name}, {"dtype", problem.dtype().name}, {"seed", test_case.seed()},
      {"options", problem.settings()},         {"sizes", Message::object()},    {"tensors", Message::array()}};
  for (const Dimension& dimension : problem.op().dimensions)
    message["sizes"][dimension.name] = problem.size(dimension.name).value_or(0);
  for (const SavedTensor& input : inputs) {
    message["tensors"].push_back({{"name", input.name},
                                  {"shape", input.shape},
                                  {"data", std::bit_cast<uintptr_t>(input.bytes.data())},
                                  {"size", input.bytes.size()}});
  }
  return message;
}

using Callback = const char* (*)(const char*);

std::vector<Recordings::Entry> record_in_python(Callback callback, const Case& test_case, bool wants_lines) {
  const std::vector<SavedTensor> inputs = wants_lines ? inputs_of(test_case) : std::vector<SavedTensor>();
  const Message reply = Message::parse(callback(described(test_case, inputs).dump().c_str()));
  throw_if_interrupted();
  if (reply.contains("unrecorded")) throw Unrecorded(reply.at("unrecorded").get<std::string>());
  if (reply.contains("rejected")) reject("{}: {}", test_case.id(), reply.at("rejected").get<std::string>());
  if (!wants_lines) return {entry_of_inputs(test_case, tensors_in(reply).tensors)};
  Generator generator(test_case);
  return {{Recordings::key_of_lines(test_case.problem(), generator, reply.at("reads_floats")), reply.at("text")}};
}

// Each tensor is one row.
class WholeInputs : public Inputs {
 public:
  explicit WholeInputs(std::vector<SavedTensor> tensors) : tensors_(std::move(tensors)) {}

  [[nodiscard]] bool has(std::string_view tensor) const override { return find_named(tensors_, tensor) != nullptr; }

  std::span<const double> read(std::string_view tensor, int64_t /*row*/) override {
    const SavedTensor& saved = require_named(tensors_, "input", tensor);
    const auto [found, is_new] = values_.try_emplace(saved.name, saved.elements());
    if (is_new) saved.known_format().load(reinterpret_cast<const std::byte*>(saved.bytes.data()), found->second);
    return found->second;
  }

 private:
  std::vector<SavedTensor> tensors_;
  std::map<std::string, std::vector<double>> values_;
};

}  // namespace

TensorFile tensors_in(const Message& call) {
  TensorFile file{.metadata = call.value("metadata", Settings())};
  for (const Message& given : call.at("tensors")) {
    file.tensors.push_back({given.at("name"),
                            given.at("type"),
                            given.at("shape"),
                            {address_in<char>(given.at("data")), given.at("size").get<size_t>()}});
  }
  return file;
}

Message take_recorder(const Message& call) {
  record_by(find_operator(call.at("op").get<std::string>()),
            std::bind_front(record_in_python, std::bit_cast<Callback>(call.at("callback").get<uintptr_t>())));
  return Message::object();
}

Message draw_inputs(const Message& call) {
  thread_local std::vector<SavedTensor> inputs;
  const Operator& op = add_formula(call.at("formula"), "the traced formula");
  Shape sizes;
  for (const Dimension& dimension : op.dimensions) sizes.push_back(call.at("sizes").value(dimension.name, int64_t{1}));
  const Case test_case(Problem::example(op, call.at("dtype").get<std::string>()).resized(sizes), InputKind(),
                       call.at("seed"));
  inputs = inputs_of(test_case);
  return described(test_case, inputs);
}

Message find_other_sides(const Message& call) {
  WholeInputs inputs(tensors_in(call).tensors);
  const auto [sides, cover] =
      other_sides(call.at("formula"), Contract::parse(call.at("contract").get<std::string>()), inputs);
  return {{"sides", sides}, {"cover", cover}};
}

}  // namespace normcheck
