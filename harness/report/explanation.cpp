#include "harness/cases/generator.h"
#include "harness/report/layout.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string first_values(std::span<const double> row) {
  constexpr size_t kShown = 6;
  std::vector<std::string> values;
  for (const double value : row.first(std::min(kShown, row.size()))) values.push_back(fmt::format("{:.7g}", value));
  return join(values, " ") + (row.size() > kShown ? " ..." : "");
}

// The inputs are shown at the row that did worst.
std::string describe_tensors(const Case& subject, int64_t row) {
  Generator inputs(subject);
  std::vector<std::vector<std::string>> table;
  for (const Tensor& tensor : subject.tensors()) {
    if (tensor.is_output) continue;
    const int64_t shown = tensor.extent == Tensor::Extent::shared ? 0 : std::min(row, tensor.rows - 1);
    table.push_back({tensor.name, std::string(tensor.format->name), fmt::format("{}x{}", tensor.rows, tensor.cols),
                     shown < 0 ? "" : fmt::format("row {}: {}", shown, first_values(inputs.read(tensor.name, shown)))});
  }
  return aligned(table, 4, "  ");
}

std::string describe_result(const Result& result) {
  std::string text = fmt::format("  {}: {}{}", result.output, name_of(result.verdict),
                                 result.cause.empty() ? "" : " (" + result.cause + ")");
  if (!result.note.empty() && result.note != result.cause) text += " (" + result.note + ")";
  if (result.worst.row < 0) return text + "\n";
  text += fmt::format(", score {:.4g}, off by at most {:.4g} or {:.4g} ulp\n", result.score, result.max_abs,
                      result.max_ulp);
  text += "    " + describe_worst(result) + "\n";
  return Contract::parse(result.reading) == Contract::parse(result.contract).readings({}).front()
             ? text
             : text + "    judged as " + result.reading + "\n";
}

std::string explain_case(const Report& report, const Case& subject) {
  std::vector<Result> results = report.judged.results;
  std::erase_if(results, [&](const Result& result) { return result.subject != &subject; });
  const auto worst = std::max_element(results.begin(), results.end(),
                                      [](const Result& a, const Result& b) { return a.score < b.score; });
  std::vector<std::string> options;
  for (const Option& option : subject.problem().op().options) {
    const bool applies = option.applies == nullptr || option.applies(subject.problem());
    if (option.told_to_kernels && applies)
      options.push_back(fmt::format("{}={}", option.name, subject.problem().text(option.name)));
  }
  std::string text = subject.id() + "\n";
  if (subject.inputs_text() == subject.inputs().text())
    text += fmt::format("  inputs: {}: {}\n", subject.inputs().text(), subject.inputs().family->meaning);
  if (!options.empty()) text += "  options: " + join(options, " ") + "\n";
  text += describe_tensors(subject, worst == results.end() ? 0 : std::max<int64_t>(worst->worst.row, 0));

  const std::string* impl = nullptr;
  for (const Result& result : results) {
    if (impl == nullptr || *impl != result.impl) {
      text +=
          fmt::format("\n{} {}, contract {}\n", result.impl, backend_of(report, result.impl).version, result.contract);
    }
    impl = &result.impl;
    text += describe_result(result);
    for (const Failure& failure : report.failures) {
      if (failure.smallest.impl != result.impl || failure.outputs.back() != result.output) continue;
      for (const std::string& line : describe_diagnosis(failure)) text += "    " + line + "\n";
    }
  }
  return text;
}

}  // namespace

// Kernels that fit the case to their declarations may each make another of it.
std::string explanation(const Report& report) {
  std::string text;
  for (const Case& subject : report.cases) text += (text.empty() ? "" : "\n") + explain_case(report, subject);
  for (const Backend& backend : report.backends) {
    if (!backend.unavailable.empty()) text += fmt::format("\n{} was not run: {}\n", backend.name, backend.unavailable);
  }
  return printable(text);
}

}  // namespace normcheck
