#include "harness/files/csv.h"
#include "harness/report/report.h"
#include "harness/timing/copy.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

std::string figure(bool exists, double value) { return exists ? fmt::format("{:.4g}", value) : ""; }

}  // namespace

std::string accuracy_csv(const Report& report) {
  std::string text = csv_line({"impl", "op", "case", "output", "dtype", "rows", "cols", "inputs", "verdict", "score",
                               "max_ulp", "max_abs", "cause", "contract", "digest", "note"});
  for (const Result& result : report.judged.results) {
    const Case& subject = *result.subject;
    const Problem& problem = subject.problem();
    const bool measured = !result.digest.empty() && (result.verdict != Verdict::undecided || result.worst.row >= 0);
    text += csv_line({result.impl, problem.op().name, subject.id(), result.output, std::string(problem.dtype().name),
                      std::to_string(problem.rows()), std::to_string(problem.cols()), subject.inputs_text(),
                      std::string(name_of(result.verdict)), figure(measured, result.score),
                      figure(measured, result.max_ulp), figure(measured, result.max_abs), result.cause, result.contract,
                      result.digest, result.note});
  }
  return text;
}

std::string speed_csv(const Report& report) {
  std::string text = csv_line({"impl", "op", "case", "dtype", "rows", "cols", "threads", "cache", "ns", "ns_low",
                               "ns_high", "gb_per_s", "vs_copy", "verdict", "copy_ns", "note"});
  for (const Timing& timing : report.timings.value()) {
    const Problem& problem = timing.subject->problem();
    const bool timed = timing.nanoseconds.has_value();
    const Estimate time = timing.nanoseconds.value_or(Estimate());
    const auto nanoseconds = [&](double value) { return timed ? fmt::format("{:.1f}", value) : ""; };
    text += csv_line(
        {timing.impl, problem.op().name, timing.subject->id(), std::string(problem.dtype().name),
         std::to_string(problem.rows()), std::to_string(problem.cols()), std::to_string(report.limits.threads),
         timing.cold ? "cold" : "warm", nanoseconds(time.median), nanoseconds(time.low), nanoseconds(time.high),
         figure(timed, static_cast<double>(bytes_moved(*timing.subject)) / time.median), figure(timed, timing.vs_copy),
         std::string(name_of(timing.verdict)), nanoseconds(timing.copy_nanoseconds), timing.note});
  }
  return text;
}

}  // namespace normcheck
