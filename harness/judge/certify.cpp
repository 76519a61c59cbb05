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
double row_cost(const Case& subject) {
  const auto spans_rows = [](const Tensor& one) { return one.is_output && one.extent == Tensor::Extent::shared; };
  return exact_cost(subject.problem(), std::ranges::none_of(subject.tensors(), spans_rows));
}

double share_of_bound(const Case& subject, std::string_view output, double fast, double exact, double error,
                      BoundStatus status) {
  if (fast == exact || (std::isnan(fast) && std::isnan(exact)) || error == kAnything) return 0;
  // A factor such as exp(-1000) is 0 in doubles, which makes NaN of an infinity. Such a row admits both alike.
  if (admits_nan(status) && std::isnan(fast) && std::isinf(exact)) return 0;
  const double share = std::abs(fast - exact) / (error + kFlush);
  if (share <= kReferenceShare) return share;
  throw std::logic_error(
      fmt::format("on {} of {} the fast reference gives {}, but the exact one {}", output, subject.id(), fast, exact));
}

void run_rows(const Evaluation& how, const Case& subject, const Contract& reading, int64_t begin, int64_t end,
              const Sink& sink, const Focus& focus = {}) {
  Generator inputs(subject);
  const std::unique_ptr<Reference> reference = reference_for(subject.problem(), reading, inputs, how);
  reference->focus(focus);
  for (int64_t row = begin; row < end; ++row) reference->row(row, sink);
  reference->finish(sink);
}

}  // namespace

bool can_certify(const Case& subject) { return subject.problem().rows() > 0 && row_cost(subject) < 1e6; }

bool is_sampled(const Case& subject) {
  constexpr double kCaseOverhead = 60'000;  // in elements
  constexpr double kSlowdown = 300 * 20;    // of the exact reference, and the share of the work
  const double cost = row_cost(subject) / 100;
  const double work = kCaseOverhead + cost * static_cast<double>(subject.problem().rows());
  const double chance = static_cast<double>(hash_text(subject.id())) * 0x1p-64;
  return chance < work / (kSlowdown * cost) && can_certify(subject);
}

double certify_row(const Case& subject, const Contract& reading) {
  const auto row = static_cast<int64_t>(hash_text(subject.id(), 1) % subject.problem().rows());
  std::map<std::string, std::vector<double>> exact;
  run_rows({.is_exact = true}, subject, reading, row, row + 1, [&](std::string_view output, const Expected& expected) {
    exact[std::string(output)].assign(expected.value.begin(), expected.value.end());
  });
  double worst = 0;
  run_rows({}, subject, reading, row, row + 1, [&](std::string_view output, const Expected& fast) {
    if (fast.status > BoundStatus::tainted) return;
    for (size_t i = 0; i < fast.value.size(); ++i) {
      worst = std::max(worst, share_of_bound(subject, output, fast.value[i], exact.at(std::string(output))[i],
                                             fast.error[i], fast.status));
    }
  });
  return worst;
}

std::optional<double> confirm(const Result& result) try {
  const Case& subject = *result.subject;
  const Tensors tensors = subject.tensors();
  const Tensor& tensor = *find_named(tensors, result.output);
  const Element& element = result.worst;
  const bool shared = tensor.extent == Tensor::Extent::shared;
  const int64_t begin = shared ? 0 : element.row;
  const int64_t end = shared ? subject.problem().rows() : element.row + 1;
  if (exact_cost(subject.problem(), !shared) > 4e6) return std::nullopt;

  // The element may have been held to another side of a tie.
  if (subject.problem().op().follows_answers) return std::nullopt;

  double exact = kNaN;
  run_rows({.is_exact = true}, subject, Contract::parse(result.reading), begin, end,
           [&](std::string_view output, const Expected& expected) {
             if (output != result.output) return;
             exact = expected.value[(shared ? element.row * tensor.cols : 0) + element.col] + element.start;
             if (expected.status <= BoundStatus::tainted)
               share_of_bound(subject, output, element.exact, exact, element.error, expected.status);
           },
           {{result.output}});
  return exact;
} catch (const Interrupted&) {
  return std::nullopt;
}

}  // namespace normcheck
