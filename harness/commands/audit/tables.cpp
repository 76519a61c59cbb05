#include "harness/commands/audit/audit.h"
#include "support/files/csv.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string table_line(const Audit& audit, std::string_view name, size_t checker, bool on_randn) {
  int64_t faults = 0, caught = 0, cases = 0, false_alarms = 0;
  for (const AuditRow& row : audit.rows) {
    const int64_t alarms = (on_randn ? row.on_randn : row.on_ours)[checker];
    faults += row.is_faulty ? 1 : 0;
    caught += row.is_faulty && alarms > 0 ? 1 : 0;
    cases += row.is_faulty ? 0 : on_randn ? row.randn_cases : row.cases;
    false_alarms += row.is_faulty ? 0 : alarms;
  }
  return fmt::format("| {} | {} | {} of {} | {} of {} |\n", name, on_randn ? "`randn`" : "ours", caught, faults,
                     false_alarms, cases);
}

}  // namespace

std::string audit_csv(const Audit& audit) {
  std::vector<std::string> header = {"specimen", "kind",        "caught",        "case",
                                     "output",   "score",       "planted_cause", "named_cause",
                                     "cases",    "randn_cases", "normcheck",     "normcheck_randn"};
  for (const std::string_view check : kUsualChecks)
    header.insert(header.end(), {std::string(check), fmt::format("{}_randn", check)});
  header.emplace_back("advice");
  std::string text = csv_line(header);
  for (const AuditRow& row : audit.rows) {
    std::vector<std::string> cells = {row.specimen,
                                      row.is_faulty ? "faulty" : "sound",
                                      row.on_ours[0] > 0 ? "true" : "false",
                                      row.worst_case,
                                      row.worst_output,
                                      fmt::format("{:.4g}", row.score),
                                      row.planted,
                                      join(row.named, " "),
                                      std::to_string(row.cases),
                                      std::to_string(row.randn_cases)};
    for (size_t i = 0; i < row.on_ours.size(); ++i)
      cells.insert(cells.end(), {std::to_string(row.on_ours[i]), std::to_string(row.on_randn[i])});
    cells.push_back(join(row.advice, "; "));
    text += csv_line(cells);
  }
  return text;
}

std::string audit_summary(const Audit& audit) {
  constexpr std::array<std::string_view, kUsualChecks.size()> kTitles = {
      "`torch.testing.assert_close`", "TransformerEngine's tolerances", "ggml's squared error (f32 only)",
      "KernelBench's tolerances"};
  std::string text =
      "| Check | Inputs | Faults caught | False alarms, in cases of sound kernels |\n| --- | --- | --- | --- |\n" +
      table_line(audit, "normcheck", 0, false);
  int64_t faults = 0;
  int64_t named = 0;
  std::string misses;
  for (const AuditRow& row : audit.rows) {
    const bool is_named = row.is_named();
    faults += row.is_faulty ? 1 : 0;
    named += row.is_faulty && is_named ? 1 : 0;
    if (!row.is_judged) misses += fmt::format("NOT JUDGED  {}\n", row.specimen);
    if (!row.is_faulty && row.on_ours[0] > 0)
      misses += fmt::format("FALSE ALARM  {} on {} of {}\n", row.specimen, row.worst_output, row.worst_case);
    if (row.is_ill_advised()) misses += fmt::format("BAD ADVICE  {}: {}\n", row.specimen, join(row.advice, "; "));
    if (row.is_faulty && row.on_ours[0] == 0)
      misses += fmt::format("MISSED  {}; its highest score is {:.3g}\n", row.specimen, row.score);
    if (row.is_faulty && row.on_ours[0] > 0 && !is_named) {
      misses += row.is_misnamed() ? fmt::format("WRONG CAUSE  {}: {}\n", row.specimen, join(row.named, ", "))
                                  : fmt::format("NOT NAMED  {}\n", row.specimen);
    }
  }
  for (size_t i = 0; i < kTitles.size() && faults > 0; ++i)
    text += table_line(audit, kTitles[i], i + 1, true) + table_line(audit, kTitles[i], i + 1, false);
  if (faults > 0) text += fmt::format("\nThe right cause, and no other, is named for {} of {} faults.", named, faults);
  return text +
         fmt::format("\nUnder the default contract {} of {} verdicts are undecided ({:.1f}%).\n", audit.undecided,
                     audit.verdicts,
                     100.0 * static_cast<double>(audit.undecided) / static_cast<double>(audit.verdicts)) +
         misses + audit.left_out;
}

}  // namespace normcheck
