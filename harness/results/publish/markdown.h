#pragma once

#include "harness/results/publish/escape.h"
#include "harness/results/publish/report.h"
#include "support/text.h"

namespace normcheck {

// The cells are Markdown already.
inline std::string table_row(const std::vector<std::string>& cells) { return "| " + join(cells, " | ") + " |\n"; }

// The first `left` columns are aligned left, and the others right.
inline std::string table_head(const std::vector<std::string>& names, size_t left) {
  std::vector<std::string> rules(names.size(), "---:");
  std::fill_n(rules.begin(), std::min(left, rules.size()), "---");
  return "\n" + table_row(names) + table_row(rules);
}

// What `write` makes of the first `most`, and how many more there are.
template <class Item, class Write>
std::string first_of(const std::vector<Item>& items, size_t most, Write write) {
  std::string text;
  for (size_t i = 0; i < std::min(most, items.size()); ++i) text += write(items[i]);
  return items.size() <= most ? text : text + fmt::format("\n… and {} more; see report.html.\n", items.size() - most);
}

inline std::string facts_line(const Facts& facts) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : facts) parts.push_back(fmt::format("{}: {}", name, as_markdown(value)));
  return parts.empty() ? "" : "\n" + join(parts, " · ") + "\n";
}

// Its sensitivity, notes and findings.
std::string findings_markdown(const Comparison& comparison);

inline std::string caveat_quotes(const Report& report) {
  std::string text;
  for (const Caveat& caveat : report.caveats)
    text += "\n> **" + as_markdown(caveat.name) + ".** " + as_markdown(caveat.text) + "\n";
  return text;
}

}  // namespace normcheck
