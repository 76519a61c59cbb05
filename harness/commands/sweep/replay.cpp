#include <fmt/ranges.h>

#include "harness/cases/generator.h"
#include "harness/cases/recording.h"
#include "harness/commands/sweep/sweep.h"
#include "harness/judge/certify.h"
#include "support/input_error.h"
#include "support/terminal.h"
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
std::string describe_tensors(const Case& test_case, int64_t row) {
  Generator inputs(test_case);
  Table table;
  for (const Tensor& tensor : test_case.tensors()) {
    if (tensor.is_output) continue;
    const int64_t shown = tensor.extent == Tensor::Extent::shared ? 0 : std::min(row, tensor.rows - 1);
    table.push_back(
        {tensor.name, std::string(tensor.format->name),
         shape_text(test_case.problem().op().takes_any_rank ? Shape{tensor.rows, tensor.cols} : tensor.shape),
         shown < 0 ? "" : fmt::format("row {}: {}", shown, first_values(inputs.read(tensor.name, shown)))});
  }
  return aligned(table, 4, "  ");
}

std::string describe_result(const Result& result) {
  std::string text = fmt::format("  {}: {}{}", result.output, name_of(result.verdict),
                                 result.cause.empty() ? "" : " (" + result.cause + ")");
  if (!result.note.empty() && result.note != result.cause) text += " (" + result.note + ")";
  if (!result.configs.empty()) text += " (" + result.configs + ")";
  if (result.worst.row < 0) return text + "\n";
  // The distances leave out what is not finite.
  text += std::isfinite(result.worst.got) || result.verdict == Verdict::pass
              ? fmt::format(", score {:.4g}, off by at most {:.4g} or {:.4g} ulp\n", result.score, result.max_abs,
                            result.max_ulp)
              : fmt::format(", score {:.4g}\n", result.score);
  text += "    " + describe_worst(result) + "\n";
  return Contract::parse(result.settled) == Contract::parse(result.contract).settled({}).front()
             ? text
             : text + "    judged as " + result.settled + "\n";
}

std::vector<std::string> options_of(const Case& test_case) {
  std::vector<std::string> options;
  for (const Option& option : test_case.problem().op().options) {
    const bool applies = option.applies == nullptr || option.applies(test_case.problem());
    if (option.told_to_kernels && applies)
      options.push_back(fmt::format("{}={}", option.name, test_case.problem().text(option.name)));
  }
  return options;
}

std::string explain_case(const Sweep& sweep, const SavedRun& run, const Case& test_case) {
  std::vector<Result> results = sweep.judged.results;
  std::erase_if(results, [&](const Result& result) { return result.test_case != &test_case; });
  const auto worst = std::max_element(results.begin(), results.end(),
                                      [](const Result& a, const Result& b) { return a.score < b.score; });
  const std::vector<std::string> options = options_of(test_case);
  std::string text = test_case.id() + "\n";
  if (test_case.inputs_text() == test_case.inputs().text())
    text += fmt::format("  inputs: {}: {}\n", test_case.inputs().text(), test_case.inputs().family->meaning);
  if (!options.empty()) text += "  options: " + join(options, " ") + "\n";
  if (results.empty() || !results.front().cause.starts_with(Unrecorded::kStart))
    text += describe_tensors(test_case, worst == results.end() ? 0 : std::max<int64_t>(worst->worst.row, 0));

  const std::string* impl = nullptr;
  for (const Result& result : results) {
    if (impl == nullptr || *impl != result.impl) {
      text +=
          fmt::format("\n{} {}, contract {}\n", result.impl, sweep.backend_of(result.impl).version, result.contract);
      if (!result.traceback.empty()) text += result.traceback + "\n";
    }
    impl = &result.impl;
    text += describe_result(result);
    for (const ListedFailure& failure : run.manifest.failures) {
      if (failure.impl != result.impl || failure.outputs.back() != result.output) continue;
      for (const std::string& line : failure.diagnosis()) text += "    " + line + "\n";
    }
  }
  return text;
}

}  // namespace

// Kernels that fit the case to their declarations may each make another of it.
std::string describe_replay(const Sweep& sweep, const SavedRun& run) {
  std::string text;
  for (const Case& test_case : sweep.cases) text += (text.empty() ? "" : "\n") + explain_case(sweep, run, test_case);
  for (const Backend& backend : sweep.backends) {
    if (!backend.unavailable.empty()) text += fmt::format("\n{} was not run: {}\n", backend.name, backend.unavailable);
  }
  for (const std::string& warning : conclude(run).warnings) text += "\nWARN  " + warning + "\n";
  return text;
}

std::string describe_worst(const Result& result) {
  const Element& element = result.worst;
  const std::optional<double> exact = confirm(result);
  const auto number = [](double value) { return std::isnan(value) ? "nan" : fmt::format("{:.9g}", value); };
  const bool single = !(element.low < element.high);
  // Where the operator names its dimensions, the index has one for each.
  Shape index = {element.row, element.col};
  if (const Tensors tensors = result.test_case->tensors(); !result.test_case->problem().op().takes_any_rank) {
    const Tensor& output = *find_named(tensors, result.output);
    index = output.shape;
    for (int64_t rest = element.row * output.cols + element.col, i = std::ssize(index); i-- > 0;
         rest /= output.shape[i])
      index[i] = rest % output.shape[i];
  }
  return fmt::format("{}[{}]  got {}   {} {}   allowed {}{}", result.output, fmt::join(index, ","), number(element.got),
                     exact ? "exact" : "in f64", number(exact.value_or(element.exact)), number(element.low),
                     single ? "" : " to " + number(element.high));
}

}  // namespace normcheck
