#include "harness/files/csv.h"

#include <cstring>
#include <deque>
#include <optional>

#include "harness/files/text_file.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

constexpr size_t kLongestRecord = 1 << 20;

// Spreadsheets leave no-break spaces around values too.
std::string_view tidy(std::string_view cell) {
  constexpr std::string_view kNoBreak = "\xC2\xA0";
  const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (cell.empty() || (is_plain(cell.front()) && is_plain(cell.back()))) return cell;
  for (cell = trim(cell); cell.starts_with(kNoBreak) || cell.ends_with(kNoBreak); cell = trim(cell))
    cell = cell.substr(cell.starts_with(kNoBreak) ? 2 : 0, cell.size() - 2);
  return cell;
}

// So that the guard can be told from a ' of the text's own, it goes before any number of those as well.
bool looks_like_formula(std::string_view text) {
  const size_t first = text.find_first_not_of('\'');
  return first != std::string_view::npos && contains(std::string_view("=+-@"), text[first]);
}

// Splits records with memchr, without a copy. A million rows are 400 MB, too much for a parser that goes by bytes.
class Splitter {
 public:
  explicit Splitter(char separator) : separator_(separator) {}

  // Takes one record and its line end off `text`. Returns false if a quote is wrong.
  bool take(std::string_view& text) {
    cells.clear();
    unescaped_.clear();
    lines = 1;
    for (std::string_view line = first_line(text);;) {
      const size_t start = line.find_first_not_of(' ');
      std::string_view cell;
      const bool is_quoted = start != std::string_view::npos && line[start] == '"';
      if (is_quoted) {
        text.remove_prefix(line.data() + start + 1 - text.data());
        if (!take_quoted(text, cell)) return false;
        line = first_line(text);
      }
      const size_t end = line.find(separator_);
      if (is_quoted && !tidy(line.substr(0, end)).empty()) return false;
      add(is_quoted ? cell : line.substr(0, end));
      if (end != std::string_view::npos) {
        line.remove_prefix(end + 1);
        continue;
      }
      text.remove_prefix(line.data() + line.size() - text.data());
      has_line_end = !text.empty();
      text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
      return true;
    }
  }

  std::vector<std::string_view> cells;
  int64_t lines = 0;
  bool has_line_end = false;

 private:
  // A file may have only one of the two line ends, so neither is sought far.
  static std::string_view first_line(std::string_view text) {
    constexpr size_t kStep = 1024;
    for (size_t start = 0; start < text.size(); start += kStep) {
      const std::string_view part = text.substr(start, kStep);
      const size_t feed = part.find('\n');
      const size_t end = std::min(feed, part.substr(0, feed).find('\r'));
      if (end != std::string_view::npos) return text.substr(0, start + end);
    }
    return text;
  }

  bool take_quoted(std::string_view& text, std::string_view& cell) {
    std::string* pieces = nullptr;
    for (size_t quote = 0; (quote = text.find('"')) != std::string_view::npos;) {
      const bool is_doubled = text.substr(quote + 1).starts_with('"');
      cell = text.substr(0, quote + (is_doubled ? 1 : 0));
      text.remove_prefix(cell.size() + 1);
      if (cell.find('\n') != std::string_view::npos) lines += std::ranges::count(cell, '\n');
      if (is_doubled && pieces == nullptr) pieces = &unescaped_.emplace_back();
      if (pieces != nullptr) cell = *pieces += cell;
      if (!is_doubled) return true;
    }
    return false;
  }

  void add(std::string_view cell) {
    cell = tidy(cell);
    cells.push_back(cell.substr(cell.starts_with('\'') && looks_like_formula(cell) ? 1 : 0));
  }

  char separator_;
  std::deque<std::string> unescaped_;
};

std::vector<std::string> column_names(std::span<const std::string_view> cells) {
  std::vector<std::string> names;
  for (std::string_view cell : cells) {
    if (cell.starts_with("\xEF\xBB\xBF")) cell.remove_prefix(3);  // of a second file, joined to the first
    std::ranges::replace_if(
        names.emplace_back(lowercase(cell)), [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  }
  return names;
}

struct Header {
  char separator;
  std::vector<std::string> names;
  int64_t line;
};

// Takes it off `text`, with all that stands above it.
std::optional<Header> take_header(std::string_view& text, std::string_view key) {
  constexpr int kMostLinesAbove = 1000;
  for (int line = 1; line <= kMostLinesAbove && !text.empty(); ++line) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view whole = text.substr(0, end);
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
    for (const char separator : {',', ';', '\t', '|'}) {
      Splitter splitter(separator);
      std::string_view rest = whole;
      if (splitter.take(rest) && contains(column_names(splitter.cells), key))
        return Header{separator, column_names(splitter.cells), line};
    }
  }
  return std::nullopt;
}

// Where each column lies in a line; beyond the last if it is absent.
std::vector<size_t> places_of(const CsvColumns& columns, const std::vector<std::string>& header) {
  std::vector<size_t> places;
  for (const std::string_view name : columns.names) {
    const auto count = std::ranges::count(header, name);
    if (count > 1) reject("there are two columns named '{}'", name);
    if (count == 0 && places.size() < columns.required) reject("there is no column named '{}'", name);
    places.push_back(std::ranges::find(header, name) - header.begin());
  }
  return places;
}

bool is_blank(std::span<const std::string_view> cells) {
  return std::ranges::all_of(cells, [](std::string_view cell) { return cell.empty(); });
}

void read_records(TextStream& stream, const CsvColumns& columns, const Header& header, int64_t& line,
                  const std::function<void(const CsvRecord&)>& visit) {
  const std::vector<size_t> places = places_of(columns, header.names);
  const size_t width = header.names.size();
  std::vector<std::string_view> fields(places.size());
  Splitter splitter(header.separator);
  std::vector<std::string_view>& cells = splitter.cells;
  for (++line; stream.look_ahead(kLongestRecord); line += splitter.lines) {
    if (!splitter.take(stream.text)) reject("a quote is out of place, or never closed");
    if (!splitter.has_line_end && stream.look_ahead(1)) reject("the line is longer than {} MiB", kLongestRecord >> 20);
    if (is_blank(cells)) continue;
    if (cells.size() > width && !is_blank(std::span(cells).subspan(width)))
      reject("there are more fields than the header's {}", width);
    if (!splitter.has_line_end && cells.size() < width && columns.required > 1) reject("the file is cut off here");
    cells.resize(width);
    const bool is_header = cells[places[0]].size() == columns.names[0].size() && column_names(cells) == header.names;
    if (is_header) continue;  // two tables joined
    for (size_t i = 0; i < places.size(); ++i) fields[i] = places[i] < width ? cells[places[i]] : "";
    visit({line, fields, cells});
  }
}

}  // namespace

void read_csv(const std::filesystem::path& path, const CsvColumns& columns,
              const std::function<void(const CsvRecord&)>& visit) {
  int64_t line = 0;
  try {
    TextStream stream(path, columns.largest);
    stream.look_ahead(kLongestRecord);
    const std::optional<Header> header = take_header(stream.text, columns.names[0]);
    if (!header) reject("no header line has a column named '{}'", columns.names[0]);
    line = header->line;
    read_records(stream, columns, *header, line, visit);
  } catch (const InputError& error) {
    reject("{}{}: {}", path.string(), line == 0 ? "" : fmt::format(":{}", line), error.what());
  }
}

int64_t read_size(std::string_view cell) {
  std::string text(cell);
  const size_t mark = text.find_last_of(".,");
  if (mark != std::string::npos && text.size() - mark == 4)
    reject("'{}' may have a decimal mark or a thousands separator; write the size with digits alone", text);
  if (mark != std::string::npos) text[mark] = '.';
  return parse_integer(text, 0, int64_t{1} << 44);
}

void add_csv_line(std::string& text, std::span<const std::string_view> fields) {
  for (const std::string_view& given : fields) {
    const std::string_view field = tidy(given);
    const auto has = [&](char letter) { return field.find(letter) != std::string_view::npos; };
    const std::string_view quote = std::ranges::any_of(std::string_view(",\"\r\n"), has) ? "\"" : "";
    if (&given != fields.data()) text += ',';
    text += quote;
    if (looks_like_formula(field)) text += '\'';
    for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
      end = field.find('"', start);
      text.append(field.substr(start, end - start)).append(end == std::string_view::npos ? quote : "\"\"");
    }
  }
  text += "\r\n";
}

std::string csv_line(const std::vector<std::string>& fields) {
  std::string text;
  add_csv_line(text, std::vector<std::string_view>(fields.begin(), fields.end()));
  return text;
}

}  // namespace normcheck
