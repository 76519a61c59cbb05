#include "harness/results/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "support/files/csv.h"

namespace normcheck {
namespace {

std::string figure(double value) { return std::isnan(value) ? "" : fmt::format("{:.4g}", value); }
// It is rounded down, so that 1 means all.
std::string share(double value) { return figure(std::floor(value * 1e4 + 1e-9) / 1e4); }
std::string nanoseconds(double value) { return std::isnan(value) ? "" : fmt::format("{:.1f}", value); }

template <class Row, class Last>
void sort_for_file(std::vector<Row>& rows, Last Row::*last) {
  const auto order = [&](const Row& row) {
    return std::tie(row.impl, row.op, row.dtype, row.rows, row.cols, row.id, row.*last);
  };
  const auto precedes = [&](const Row& a, const Row& b) { return order(a) < order(b); };
  std::ranges::stable_sort(rows, precedes);
}

void add_line(std::string& text, std::initializer_list<std::string_view> fields) { add_csv_line(text, fields); }

}  // namespace

std::string accuracy_csv(std::vector<AccuracyRow> rows) {
  sort_for_file(rows, &AccuracyRow::output);
  std::string text;
  add_line(text, {"impl", "op", "case", "output", "dtype", "rows", "cols", "inputs", "verdict", "score", "max_ulp",
                  "max_abs", "cause", "contract", "digest", "note", "decided", "drawn", "bounds"});
  for (const AccuracyRow& row : rows) {
    add_line(text,
             {row.impl, row.op, row.id, row.output, row.dtype, std::to_string(row.rows), std::to_string(row.cols),
              row.inputs, name_of(row.verdict), figure(row.score), figure(row.max_ulp), figure(row.max_abs), row.cause,
              row.contract, row.digest, row.note, share(row.decided), row.is_drawn ? "1" : "", figure(row.bounds)});
  }
  return text;
}

std::string speed_csv(std::vector<SpeedRow> rows) {
  sort_for_file(rows, &SpeedRow::cold);
  std::string text;
  add_line(text, {"impl",    "op",   "case",        "dtype",        "rows",     "cols",    "threads",
                  "cache",   "ns",   "ns_low",      "ns_high",      "gb_per_s", "vs_copy", "verdict",
                  "copy_ns", "note", "vs_copy_low", "vs_copy_high", "cpu_ns",   "gauge"});
  for (const SpeedRow& row : rows) {
    add_line(text, {row.impl,
                    row.op,
                    row.id,
                    row.dtype,
                    std::to_string(row.rows),
                    std::to_string(row.cols),
                    std::to_string(row.threads),
                    row.cold ? "cold" : "warm",
                    nanoseconds(row.ns.median),
                    nanoseconds(row.ns.low),
                    nanoseconds(row.ns.high),
                    figure(row.gb_per_s),
                    figure(row.vs_copy.median),
                    name_of(row.verdict),
                    nanoseconds(row.copy_ns),
                    row.note,
                    figure(row.vs_copy.low),
                    figure(row.vs_copy.high),
                    nanoseconds(row.cpu_ns),
                    figure(row.gauge)});
  }
  return text;
}

}  // namespace normcheck
