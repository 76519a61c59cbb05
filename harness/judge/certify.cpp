#include "harness/judge/certify.h"

#include <map>

#include "harness/cases/generator.h"
#include "reference/description/rounding.h"
#include "support/input_error.h"
#include "support/interrupt.h"

namespace normcheck {
namespace {

// The work of the exact reference for one row, or for all. It goes by tiles of a few thousand.
double exact_cost(const Problem& problem, bool is_of_one_row) {
  constexpr double kTile = 4096;
  const auto rows = static_cast<double>(problem.rows());
  const double share = is_of_one_row && !problem.op().couples_rows(problem)
                           ? std::min(std::max(kTile / static_cast<double>(problem.cols()), 1.0) / rows, 1.0)
                           : 1;
  return 30 * share * problem.op().work(problem);
}

// Of one row and the outputs that span rows.
double row_cost(const Case& test_case) {
  const auto spans_rows = [](const Tensor& one) { return one.is_output && one.extent == Tensor::Extent::shared; };
  return exact_cost(test_case.problem(), std::ranges::none_of(test_case.tensors(), spans_rows));
}

double share_of_bound(const Case& test_case, std::string_view output, double fast, double exact, double error,
                      BoundStatus status) {
  if (fast == exact || (std::isnan(fast) && std::isnan(exact)) || error == kAnything) return 0;
  // A factor such as exp(-1000) is 0 in doubles, which makes NaN of an infinity. Such a row admits both alike.
  if (admits_nan(status) && std::isnan(fast) && std::isinf(exact)) return 0;
  const double share = std::abs(fast - exact) / (error + kFlush);
  if (share <= kReferenceShare) return share;
  throw std::logic_error(fmt::format("on {} of {} the fast reference gives {}, but the exact one {}", output,
                                     test_case.id(), fast, exact));
}

void run_rows(const Evaluation& how, const Case& test_case, const Contract& settled, int64_t begin, int64_t end,
              const Sink& sink, const Focus& focus = {}) {
  Generator inputs(test_case);
  const std::unique_ptr<Reference> reference = reference_for(test_case.problem(), settled, inputs, how);
  reference->focus(focus);
  for (int64_t row = begin; row < end; ++row) reference->row(row, sink);
  reference->finish(sink);
}

}  // namespace

bool can_certify(const Case& test_case) { return test_case.problem().rows() > 0 && row_cost(test_case) < 1e6; }

bool is_sampled(const Case& test_case) {
  constexpr double kCaseOverhead = 60'000;  // in elements
  constexpr double kSlowdown = 300 * 20;    // of the exact reference, and the share of the work
  const double cost = row_cost(test_case) / 100;
  const double work = kCaseOverhead + cost * static_cast<double>(test_case.problem().rows());
  const double chance = static_cast<double>(hash_text(test_case.id())) * 0x1p-64;
  return chance < work / (kSlowdown * cost) && can_certify(test_case);
}

double certify_row(const Case& test_case, const Contract& settled) {
  const auto row = static_cast<int64_t>(hash_text(test_case.id(), 1) % test_case.problem().rows());
  std::map<std::string, std::vector<double>> exact;
  run_rows({.is_exact = true}, test_case, settled, row, row + 1,
           [&](std::string_view output, const Expected& expected) {
             exact[std::string(output)].assign(expected.value.begin(), expected.value.end());
           });
  double worst = 0;
  run_rows({}, test_case, settled, row, row + 1, [&](std::string_view output, const Expected& fast) {
    if (fast.status > BoundStatus::tainted) return;
    for (size_t i = 0; i < fast.value.size(); ++i) {
      worst = std::max(worst, share_of_bound(test_case, output, fast.value[i], exact.at(std::string(output))[i],
                                             fast.error[i], fast.status));
    }
  });
  return worst;
}

std::optional<double> confirm(const Result& result) try {
  const Case& test_case = *result.test_case;
  const Tensors tensors = test_case.tensors();
  const Tensor& tensor = *find_named(tensors, result.output);
  const Element& element = result.worst;
  const bool shared = tensor.extent == Tensor::Extent::shared;
  const int64_t begin = shared ? 0 : element.row;
  const int64_t end = shared ? test_case.problem().rows() : element.row + 1;
  if (exact_cost(test_case.problem(), !shared) > 4e6) return std::nullopt;

  // The element may have been held to another side of a tie.
  if (test_case.problem().op().follows_answers) return std::nullopt;

  double exact = kNaN;
  run_rows({.is_exact = true}, test_case, Contract::parse(result.settled), begin, end,
           [&](std::string_view output, const Expected& expected) {
             if (output != result.output) return;
             exact = expected.value[(shared ? element.row * tensor.cols : 0) + element.col] + element.start;
             if (expected.status <= BoundStatus::tainted)
               share_of_bound(test_case, output, element.exact, exact, element.error, expected.status);
           },
           {{result.output}});
  return exact;
} catch (const Interrupted&) {
  return std::nullopt;
}

}  // namespace normcheck
