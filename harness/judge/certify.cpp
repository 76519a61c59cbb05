#include "harness/judge/certify.h"

#include <map>

#include "harness/cases/generator.h"
#include "reference/description/rounding.h"
#include "support/input_error.h"
#include "support/interrupt.h"

namespace normcheck {
namespace {

// The elements that the reference touches for one row. The exact one takes about a microsecond for each.
double row_cost(const Case& subject) {
  // A formula may need all its rows for any.
  if (const auto& work = subject.problem().op().work) return 30 * work(subject.problem());
  double cost = 0;
  for (const Tensor& tensor : subject.tensors()) {
    cost += static_cast<double>(tensor.cols * (tensor.extent == Tensor::Extent::shared ? tensor.rows : 1));
  }
  return cost;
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

void run_rows(const References::Make& make, const Case& subject, const Contract& reading, int64_t begin, int64_t end,
              const Sink& sink) {
  Generator inputs(subject);
  const std::unique_ptr<Reference> reference = make(subject.problem(), reading, inputs);
  for (int64_t row = begin; row < end; ++row) reference->row(row, sink);
  reference->finish(sink);
}

}  // namespace

bool can_certify(const Case& subject) { return subject.problem().rows() > 0 && row_cost(subject) < 1e6; }

bool is_sampled(const Case& subject) {
  constexpr double kCaseOverhead = 60'000;  // in elements
  constexpr double kSlowdown = 300 * 20;    // of the exact reference, and the share of the work
  const double cost = row_cost(subject) / (subject.problem().op().work ? 100 : 1);
  const double work = kCaseOverhead + cost * static_cast<double>(subject.problem().rows());
  const double chance = static_cast<double>(hash_text(subject.id())) * 0x1p-64;
  return chance < work / (kSlowdown * cost) && can_certify(subject);
}

double certify_row(const Case& subject, const Contract& reading) {
  const References& references = subject.problem().op().reference;
  const auto row = static_cast<int64_t>(hash_text(subject.id(), 1) % subject.problem().rows());
  std::map<std::string, std::vector<double>> exact;
  run_rows(references.exact, subject, reading, row, row + 1, [&](std::string_view output, const Expected& expected) {
    exact[std::string(output)].assign(expected.value.begin(), expected.value.end());
  });
  double worst = 0;
  run_rows(references.fast, subject, reading, row, row + 1, [&](std::string_view output, const Expected& fast) {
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
  if (static_cast<double>(subject.problem().op().work ? 1 : end - begin) * row_cost(subject) > 4e6) return std::nullopt;

  // The element may have been held to another side of a tie.
  if (subject.problem().op().follows_answers) return std::nullopt;

  double exact = kNaN;
  run_rows(subject.problem().op().reference.exact, subject, Contract::parse(result.reading), begin, end,
           [&](std::string_view output, const Expected& expected) {
             if (output != result.output) return;
             exact = expected.value[(shared ? element.row * tensor.cols : 0) + element.col] + element.start;
             if (expected.status <= BoundStatus::tainted)
               share_of_bound(subject, output, element.exact, exact, element.error, expected.status);
           });
  return exact;
} catch (const Interrupted&) {
  return std::nullopt;
}

}  // namespace normcheck
