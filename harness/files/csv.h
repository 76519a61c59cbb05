#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace normcheck {

struct CsvRecord {
  std::string place;                          // file:line
  std::map<std::string, std::string> fields;  // by column name in lower case; empty ones are left out
};

// Reads a table as a spreadsheet may have saved it. Its header is the first line that has a column named `key`; what
// stands above that, and empty rows, are passed over. Throws InputError.
std::vector<CsvRecord> read_csv(const std::filesystem::path& path, std::string_view key);

// One RFC 4180 line. Text that a spreadsheet would take for a formula gets a ' before it.
std::string csv_line(const std::vector<std::string>& fields);

}  // namespace normcheck
