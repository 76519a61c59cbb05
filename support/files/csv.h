#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace normcheck {

struct CsvColumns {
  std::vector<std::string_view> names;  // in lower case. The header is the first line that has the first of them
  size_t required = 1;                  // so many of the first
  uintmax_t largest = 16 << 20;         // the file, in bytes
};

// It lasts for one visit.
struct CsvRecord {
  int64_t line;
  std::span<const std::string_view> fields;  // one for each of the names; empty where the file has none
  std::span<const std::string_view> cells;   // all of the line
  std::span<const std::string> header;       // their names, in lower case
};

// Reads a table as a spreadsheet may have saved it, a piece at a time. What stands above the header, and empty rows,
// are passed over. Throws InputError, and puts the file and line before those of `visit`.
void read_csv(const std::filesystem::path& path, const CsvColumns& columns,
              const std::function<void(const CsvRecord&)>& visit);

// A count, such as 4096 or 4096,0. Throws InputError where it may hold a thousands separator.
int64_t read_size(std::string_view cell);

// One RFC 4180 line, without blanks around the fields. Text that a spreadsheet would take for a formula gets a ' before
// it, which read_csv takes off.
std::string csv_line(const std::vector<std::string>& fields);
void add_csv_line(std::string& text, std::span<const std::string_view> fields);

}  // namespace normcheck
