#pragma once

#include <CLI/App.hpp>

namespace normcheck {

struct ReportOrder {
  std::string folder;
  std::string baseline;
  std::string versus;
  std::string out;
  std::vector<std::string> problems;
};

void add_report_flags(CLI::App& command, ReportOrder& order);

}  // namespace normcheck
