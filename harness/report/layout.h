// Pieces of text for a terminal.
#pragma once

#include "harness/report/report.h"

namespace normcheck {

// Columns as wide as their widest cell. The first `left` are aligned left, and the others right.
std::string aligned(const std::vector<std::vector<std::string>>& rows, size_t left, std::string_view indent = "");

// As one word for a shell.
std::string shell_quoted(const std::string& word);

// Without the control characters that a kernel's name or message may hold.
std::string printable(std::string text);

// "y[0,3]  got 1.5   exact 1.25   allowed 1.24 to 1.26", with the exact value from the exact reference.
std::string describe_worst(const Result& result);

// The fields as Python takes them; empty if there are none.
std::string declaration_text(const Declaration& declaration);

// A line each for the failure's region, its likely cause and the advice, as far as it has them.
std::vector<std::string> describe_diagnosis(const Failure& failure);

}  // namespace normcheck
