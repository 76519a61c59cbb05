#include "harness/report/layout.h"

#include "harness/explanations/story.h"
#include "harness/judge/certify.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {

std::string aligned(const std::vector<std::vector<std::string>>& rows, size_t left, std::string_view indent) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    text += indent;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - row[i].size(), ' ');
      text += (i < left ? row[i] + gap : gap + row[i]) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string shell_quoted(const std::string& word) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("/=,._-+:").find(letter) != std::string::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::string printable(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char letter) { return letter != '\n' && std::iscntrl(letter) != 0; }, '?');
  return text;
}

std::string declaration_text(const Declaration& declaration) {
  std::vector<std::string> fields;
  for (const DeclarationField& field : kDeclarationFields) {
    if (!(declaration.*field.text).empty())
      fields.push_back(fmt::format("{}=\"{}\"", field.name, declaration.*field.text));
  }
  return join(fields, ", ");
}

std::vector<std::string> describe_diagnosis(const Failure& failure) {
  std::vector<std::string> lines;
  if (!failure.region.empty()) lines.push_back("only with: " + failure.region);
  if (!failure.explanation.empty())
    lines.push_back(fmt::format("likely cause: {}", find_named(explanations(), failure.explanation)->text));
  if (failure.advice != Declaration()) {
    lines.push_back("if that is meant, declare: " + declaration_text(failure.advice));
  } else if (failure.was_examined && failure.explanation.empty()) {
    lines.emplace_back("cause unknown: no explanation that was tried fits its output");
  }
  return lines;
}

std::string describe_worst(const Result& result) {
  const Element& element = result.worst;
  const std::optional<double> exact = confirm(result);
  const auto number = [](double value) { return std::isnan(value) ? "nan" : fmt::format("{:.9g}", value); };
  const bool single = !(element.low < element.high);
  return fmt::format("{}[{},{}]  got {}   {} {}   allowed {}{}", result.output, element.row, element.col,
                     number(element.got), exact ? "exact" : "in f64", number(exact.value_or(element.exact)),
                     number(element.low), single ? "" : " to " + number(element.high));
}

}  // namespace normcheck
