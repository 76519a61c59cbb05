#include "harness/diagnosis/causes/likeness.h"

#include "harness/diagnosis/causes/noise.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

constexpr double kFewest = 12;  // a few elements may be matched by luck
// One more rounding of the same size, such as that of a result in f16 after operands in f16, leaves a third.
constexpr double kMostLeft = 0.15;

// In units, squared. A NaN that is not due counts as a gross error, and no more.
double squared_error(double got, double due, double unit) {
  constexpr double kGross = 1e12;
  if (got == due || (std::isnan(got) && std::isnan(due))) return 0;
  const double error = std::abs(got - due) / unit;
  return error < kGross ? error * error : kGross * kGross;
}

std::pair<int64_t, int64_t> rows_around(const Result& result, const Problem& problem, const Tensor& output,
                                        int64_t count) {
  if (output.extent == Tensor::Extent::shared) count = problem.rows();
  const int64_t first =
      std::clamp<int64_t>(result.worst.row - count / 2, 0, std::max<int64_t>(problem.rows() - count, 0));
  return {first, std::min(first + count, problem.rows())};
}

}  // namespace

Likeness& Likeness::operator+=(const Likeness& other) {
  weight += other.weight;
  misfit += other.misfit;
  return *this;
}

bool Likeness::reproduces() const { return weight >= kFewest && unexplained() < kMostLeft; }

bool Likeness::is_open() const { return weight < kFewest && misfit <= kMostLeft * weight; }

bool Likeness::is_hopeless() const { return weight >= 4 * kFewest && unexplained() > 0.7; }

std::pair<int64_t, int64_t> window_around(const Result& result, const Problem& problem, const Tensor& output,
                                          int64_t elements) {
  return rows_around(result, problem, output, std::clamp<int64_t>(elements / problem.cols(), 2, 64));
}

ErrorPattern::ErrorPattern(const Problem& problem, const Answer& answer, const Result& result, bool is_wide)
    : problem(problem),
      answer(answer),
      output(*find_named(answer.tensors, result.output)),
      result_(result),
      settled_(Contract::parse(result.settled)),
      rows_(is_wide
                ? rows_around(result, problem, *output.tensor, std::max<int64_t>((1 << 14) / output.tensor->width(), 1))
                : window_around(result, problem, *output.tensor, 1 << 13)) {
  const Tensor& tensor = *output.tensor;
  if (tensor.coding || output.accumulated) return;
  const Grid grid = tensor.format->grid();
  stream(nullptr, settled_, [&](const Expected& expected) {
    for (size_t i = 0; i < expected.value.size(); ++i) {
      const double bound = expected.error[i] + (expected.allowance.empty() ? 0 : expected.allowance[i]);
      const bool counts = expected.status == BoundStatus::decided && bound >= 0 && std::isfinite(expected.value[i]);
      exact.push_back(expected.value[i]);
      due.push_back(grid.round(expected.value[i]));
      units.push_back(counts ? bound + grid.ulp(expected.value[i]) : kNaN);
    }
  });
  got.resize(due.size());
  int64_t row = tensor.extent == Tensor::Extent::shared ? 0 : rows_.first;
  for (size_t start = 0; start < got.size(); start += tensor.width())
    output.load(row++, 0, std::span(got).subspan(start, tensor.width()));
}

void ErrorPattern::stream(const formula::Mutation* mutation, const Contract& contract,
                          const std::function<void(const Expected&)>& use) const {
  StoredInputs inputs(answer.tensors);
  const Sink sink = [&](std::string_view name, const Expected& expected) {
    if (name == output.name) use(expected);
  };
  const std::unique_ptr<Reference> reference = reference_for(problem, contract, inputs, {.mutation = mutation});
  reference->focus({{std::string(output.name)}, false, rows_});
  for (int64_t row = rows_.first; row < rows_.second; ++row) reference->row(row, sink);
  if (output.tensor->extent == Tensor::Extent::shared) reference->finish(sink);
}

std::vector<double> ErrorPattern::values_of(const formula::Mutation& mutation, const std::string& fields) const try {
  std::vector<double> values;
  stream(&mutation, Contract::parse(settled_.text() + "," + fields),
         [&](const Expected& expected) { values.insert(values.end(), expected.value.begin(), expected.value.end()); });
  return values;
} catch (const InputError&) {
  return {};
}

const std::vector<double>& ErrorPattern::bounds_under(const std::string& fields) const {
  const auto [entry, is_new] = bounds_.try_emplace(fields);
  std::vector<double>& bounds = entry->second;
  if (!is_new) return bounds;
  stream(nullptr, Contract::parse(settled_.text() + "," + fields),
         [&](const Expected& expected) { bounds.insert(bounds.end(), expected.error.begin(), expected.error.end()); });
  return bounds;
}

Likeness ErrorPattern::likeness_to(const Mutation& mutation) const {
  constexpr double kWeightOfNoise = 256;
  const std::optional<formula::Mutation>& lines = mutation.imitation ? mutation.imitation : mutation.lines;
  if (got.empty() || !mutation.applies(problem, output.name)) return {};
  if (mutation.noise) {
    // It only just counts as reproduced, so that whatever really reproduces the errors comes first.
    if (wide_ == nullptr) wide_ = std::make_unique<ErrorPattern>(problem, answer, result_, true);
    const std::optional<bool> fits = is_noise(*wide_, *mutation.noise, mutation.contract);
    return fits ? Likeness{kWeightOfNoise, kWeightOfNoise * (*fits ? 0.95 * kMostLeft : 1)} : Likeness();
  }
  return lines ? likeness_to(values_of(*lines, mutation.contract)) : Likeness();
}

Likeness ErrorPattern::likeness_to(std::span<const double> values) const {
  constexpr double kMostOfACase = 256;
  constexpr double kWorstCounted = 2;  // so that no one case outweighs the rest
  if (got.empty() || values.size() != got.size()) return {};
  const Grid grid = output.tensor->format->grid();
  double own = 0;
  double left = 0;
  double off = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isnan(units[i])) continue;
    own += squared_error(got[i], due[i], units[i]);
    left += squared_error(got[i], grid.round(values[i]), units[i]);
    off += got[i] != due[i] ? 1 : 0;
  }
  const double weight = std::min(off, kMostOfACase);
  return {weight, own > 0 ? weight * std::min(left / own, kWorstCounted) : 0};
}

}  // namespace normcheck
