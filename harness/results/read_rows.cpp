#include "harness/results/rows.h"

#include <charconv>
#include <cmath>

#include "support/files/csv.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kLargestTable = uintmax_t{2} << 30;
constexpr size_t kMostRows = 5'000'000;

// Turns the fields of records into values, in the order of the columns.
class FieldReader {
 public:
  FieldReader(Texts& texts, const CsvColumns& columns)
      : texts_(texts), names_(columns.names), last_(columns.names.size()) {}

  void start(const CsvRecord& record) {
    fields_ = record.fields;
    next_ = 0;
    if (++rows_ > kMostRows) reject("there are more than {} rows", kMostRows);
  }

  // Text that few rows share, or that many do. Only users' own words can have capitals.
  std::string_view rare_word() { return keep(false, true); }
  std::string_view word() { return keep(true, true); }
  std::string_view text() { return keep(true, false); }

  [[nodiscard]] std::string_view given(std::string_view value) const {
    if (value.empty()) reject("{} is empty", names_[next_ - 1]);
    return value;
  }

  int64_t size() {
    return at(names_[next_], [&] { return read_size(fields_[next_++]); });
  }

  template <class Names>
  size_t choice(const Names& names) {
    const std::string_view name = word();
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) reject_name(names_[next_ - 1], name, {names.begin(), names.end()});
    return found - names.begin();
  }

  double figure() {
    const std::string_view cell = fields_[next_++];
    if (cell.empty()) return kNoFigure;
    const std::string digits = with_decimal_point(cell);
    double value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || end != digits.data() + digits.size() || !(value >= 0))
      reject("{}: '{}' is not a number of zero or more", names_[next_ - 1], cell);
    return value;
  }

  double time() {
    const double value = figure();
    if (value == 0 || std::isinf(value))
      reject("{} is {}, which no timing gives; a spreadsheet may have rounded it", names_[next_ - 1], value);
    return value;
  }

 private:
  std::string_view keep(bool recurs, bool in_lower_case) {
    std::string_view cell = fields_[next_];
    std::string_view& last = last_[next_++];
    if (cell == last) return last;
    std::string lower;
    if (in_lower_case && std::ranges::any_of(cell, [](char letter) { return letter >= 'A' && letter <= 'Z'; }))
      cell = lower = lowercase(cell);
    return last = recurs ? texts_.share(cell) : texts_.keep(cell);
  }

  // The last mark is the decimal one, and must be the same all through the file: 1,234 alone could be either.
  std::string with_decimal_point(std::string_view cell) {
    std::string digits(cell);
    const size_t last = digits.find_last_of(".,");
    if (last == std::string::npos) return digits;
    if (mark_ == 0) mark_ = digits[last];
    if (mark_ != digits[last]) {
      reject("{}: '{}' has '{}' where earlier numbers have '{}'; save the file without thousands separators",
             names_[next_ - 1], cell, digits[last], mark_);
    }
    std::erase(digits, mark_ == '.' ? ',' : '.');
    std::ranges::replace(digits, ',', '.');
    return digits;
  }

  Texts& texts_;
  const std::vector<std::string_view>& names_;
  std::vector<std::string_view> last_;  // of each column
  std::span<const std::string_view> fields_;
  size_t next_ = 0;
  size_t rows_ = 0;
  char mark_ = 0;
};

RowKey read_key(FieldReader& in) {
  const std::string_view id = in.given(in.rare_word());
  return {in.given(in.text()), in.given(in.word()), id, in.given(in.word()), in.size(), in.size()};
}

AccuracyRow read_accuracy(FieldReader& in) {
  const AccuracyRow row{read_key(in),    in.given(in.word()), in.word(),   Verdict(in.choice(kVerdictNames)),
                        in.figure(),     in.figure(),         in.figure(), in.text(),
                        in.word(),       in.rare_word(),      in.text(),   in.figure(),
                        in.figure() > 0, in.figure()};
  if (row.verdict == Verdict::pass && std::isnan(row.score)) reject("score is empty, though the verdict is pass");
  return row;
}

SpeedRow read_speed(FieldReader& in) {
  SpeedRow row{read_key(in), in.size(), in.choice(std::array<std::string_view, 2>{"warm", "cold"}) == 1};
  row.ns = {in.time(), in.time(), in.time()};
  row.gb_per_s = in.figure();
  row.verdict = Verdict(in.choice(kVerdictNames));
  row.vs_copy = {in.time(), in.time(), in.time()};
  row.copy_ns = in.time();
  row.note = in.text();
  row.cpu_ns = in.figure();
  row.gauge = in.time();
  if (!std::isnan(row.ns.median) && std::isnan(row.ns.low + row.ns.high + row.vs_copy.median))
    reject("ns is given, but not all of ns_low, ns_high and vs_copy");
  return row;
}

bool says_the_same(const AccuracyRow& a, const AccuracyRow& b) {
  return a.verdict == b.verdict && a.digest == b.digest;
}
bool says_the_same(const SpeedRow& a, const SpeedRow& b) {
  return !(a.ns.median < b.ns.median || a.ns.median > b.ns.median);
}

template <class Row>
std::vector<Row> read_rows(const fs::path& path, CsvColumns columns, Texts& texts, Row (*read)(FieldReader&)) {
  columns.names.insert(columns.names.begin(), {"case", "impl", "op", "dtype", "rows", "cols"});
  columns.required += 6;
  FieldReader in(texts, columns);
  std::vector<Row> rows;
  // Memory that is never touched costs nothing, whereas growing would copy. No row is under 48 bytes.
  std::error_code told_below;
  rows.reserve(std::min<uintmax_t>(fs::file_size(path, told_below) / 48, kMostRows));
  read_csv(path, columns, [&](const CsvRecord& record) {
    in.start(record);
    rows.push_back(read(in));
  });
  sort_by_key(rows);
  const auto repeats = [&](const Row& a, const Row& b) {
    if (key_of(a) != key_of(b)) return false;
    if (!says_the_same(a, b)) reject("{}: two rows differ on {} for {}", path.string(), a.impl, a.id);
    return true;
  };
  rows.erase(std::unique(rows.begin(), rows.end(), repeats), rows.end());
  return rows;
}

}  // namespace

std::string_view Texts::keep(std::string_view text) {
  auto* place = static_cast<char*>(memory_.allocate(text.size() + 1, 1));
  return {place, text.copy(place, text.size())};
}

std::string_view Texts::share(std::string_view text) {
  const auto found = shared_.find(text);
  return found != shared_.end() ? *found : *shared_.insert(keep(text)).first;
}

std::vector<AccuracyRow> read_accuracy_csv(const fs::path& path, Texts& texts) {
  return read_rows(path,
                   {{"output", "inputs", "verdict", "score", "max_ulp", "max_abs", "cause", "contract", "digest",
                     "note", "decided", "drawn", "bounds"},
                    9,
                    kLargestTable},
                   texts, read_accuracy);
}

std::vector<SpeedRow> read_speed_csv(const fs::path& path, Texts& texts) {
  return read_rows(path,
                   {{"threads", "cache", "ns", "ns_low", "ns_high", "gb_per_s", "verdict", "vs_copy", "vs_copy_low",
                     "vs_copy_high", "copy_ns", "note", "cpu_ns", "gauge"},
                    8,
                    kLargestTable},
                   texts, read_speed);
}

}  // namespace normcheck
