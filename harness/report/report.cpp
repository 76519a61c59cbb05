#include "harness/report/report.h"

#include "support/input_error.h"

namespace normcheck {
namespace {

auto order_of(const std::string& impl, const Case& subject) {
  const Problem& problem = subject.problem();
  return std::tuple<std::string_view, std::string_view, std::string_view, int64_t, int64_t, std::string_view>(
      impl, problem.op().name, problem.dtype().name, problem.rows(), problem.cols(), subject.id());
}

template <class Row, class Last>
void sort_rows(std::vector<Row>& rows, Last Row::*last) {
  std::sort(rows.begin(), rows.end(), [&](const Row& a, const Row& b) {
    const auto order = order_of(a.impl, *a.subject) <=> order_of(b.impl, *b.subject);
    return order != 0 ? order < 0 : a.*last < b.*last;
  });
}

}  // namespace

std::map<std::string, std::string> files_of(const Report& report) {
  std::map<std::string, std::string> files = {{"accuracy.csv", accuracy_csv(report)}, {"run.json", run_json(report)}};
  if (report.timings) files["speed.csv"] = speed_csv(report);
  return files;
}

void Report::sort() {
  sort_rows(judged.results, &Result::output);
  if (timings) sort_rows(*timings, &Timing::cold);
}

const Backend& backend_of(const Report& report, const std::string& impl) {
  return *std::find_if(report.backends.begin(), report.backends.end(),
                       [&](const Backend& backend) { return find_named(backend.kernels, impl) != nullptr; });
}

}  // namespace normcheck
