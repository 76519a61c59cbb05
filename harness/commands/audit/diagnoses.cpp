#include "harness/commands/audit/diagnoses.h"

#include "support/threads.h"

namespace normcheck {

std::vector<Piece> pieces_of(const std::vector<Result>& results, int64_t alone) {
  std::map<std::string, std::vector<const Result*>> by_specimen;
  for (const Result& result : results) by_specimen[specimen_of(result.impl)].push_back(&result);
  std::vector<Piece> pieces;
  for (const auto& [specimen, all] : by_specimen) {
    if (std::ranges::none_of(all, is_failure, &Result::verdict)) continue;
    pieces.push_back({all, true});
    std::vector<const Result*> failed = all;
    std::erase_if(failed, [](const Result* one) { return one->verdict != Verdict::fail; });
    failed.erase(std::ranges::unique(failed, {}, &Result::test_case).begin(), failed.end());
    for (int64_t i = 0, some = std::min(alone, std::ssize(failed)); i < some; ++i) {
      const Result& chosen = *failed[i * failed.size() / some];
      std::erase_if(pieces.emplace_back(Piece{all, false}).results,
                    [&](const Result* one) { return one->impl != chosen.impl || one->test_case != chosen.test_case; });
    }
  }
  return pieces;
}

// The time goes in the workers. So the threads take turns, and share the operators' caches without further locks.
std::vector<std::vector<Failure>> failures_of(const std::vector<Piece>& pieces, const Sweep& sweep) {
  std::vector<std::vector<Failure>> failures(pieces.size());
  std::mutex turn;
  size_t next = 0;
  on_threads(std::min<int64_t>(sweep.limits.jobs, std::ssize(pieces)), [&](int64_t /*thread*/) {
    std::unique_lock own_turn(turn);
    Prober prober(sweep.limits, &own_turn);
    for (size_t i = next++; i < pieces.size(); i = next++) {
      std::vector<Result> results;
      for (const Result* result : pieces[i].results) results.push_back(*result);
      failures[i] = distinct_failures(results, sweep.backends, prober, SIZE_MAX, Findings::causes);
    }
  });
  return failures;
}

}  // namespace normcheck
