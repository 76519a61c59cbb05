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

inline std::string caveat_quotes(const Report& report) {
  std::string text;
  for (const Caveat& caveat : report.caveats)
    text += "\n> **" + as_markdown(caveat.name) + ".** " + as_markdown(caveat.text) + "\n";
  return text;
}

}  // namespace normcheck
