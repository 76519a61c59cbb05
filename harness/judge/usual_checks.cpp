#include "harness/judge/usual_checks.h"

#include "reference/description/operator.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

struct Tolerance {
  double absolute;
  double relative;
};

// As their sources have them. ggml's is no tolerance, but a limit on the squared error.
std::array<Tolerance, 3> tolerances_for(const Problem& problem, const Format& type) {
  const bool backward = !problem.op().forward.empty();
  const Tolerance kernelbench = problem.dtype().bytes >= 4 ? Tolerance{1e-4, 1e-4} : Tolerance{1e-2, 1e-2};
  const auto of_transformer_engine = [&](Tolerance forward) {
    return backward ? Tolerance{std::max(forward.absolute, 5e-4), std::max(forward.relative, 5e-4)} : forward;
  };
  if (type.name == "f32") return {{{1e-5, 1.3e-6}, of_transformer_engine({5e-7, 5e-6}), kernelbench}};
  if (type.name == "f16") return {{{1e-5, 1e-3}, of_transformer_engine({1e-5, 1e-3}), {1e-2, 1e-2}}};
  if (type.name == "bf16") return {{{1e-5, 1.6e-2}, of_transformer_engine({1e-5, 1e-2}), {1e-2, 1e-2}}};
  return {{{0, 0}, {1e-2, 1e-2}, {1e-2, 1e-2}}};
}

class UsualJudge {
 public:
  UsualJudge(const Problem& problem, const Stored& output, std::span<const Stored> tensors)
      : name(output.name),
        output_(output),
        tensors_(tensors),
        tolerances_(tolerances_for(problem, *output.tensor->format)),
        all_in_f32_(problem.dtype().name == "f32" && output.tensor->format->name == "f32"),
        got_(output.tensor->width()) {}

  void add(int64_t first_row, std::span<const double> values) {
    const Tensor& tensor = *output_.tensor;
    Grid grid = tensor.format->grid();
    grid.saturates = grid.saturates || (tensor.coding && tensor.coding->saturates);
    const double zero = tensor.coding ? tensor.coding->zero : 0;
    for (int64_t row = first_row; !values.empty(); ++row, values = values.subspan(tensor.width())) {
      tensor.format->load(output_.at(row), got_);
      const int64_t block = tensor.coding && tensor.coding->block != 0 ? tensor.coding->block : tensor.width();
      double scale = 1;
      for (int64_t col = 0, next_block = 0, width = tensor.width(); col < width; ++col) {
        if (col == next_block) {
          scale = scale_at(tensors_, tensor, row, col).value;
          next_block += block;
        }
        const double value = values[col] / scale + zero;
        if ((std::isnan(value) || scale == 0) && !tensor.format->has_nan()) continue;
        compare(got_[col], grid.round(value));
      }
    }
  }

  [[nodiscard]] uint32_t alarms() const {
    return alarms_ | (all_in_f32_ && !(squared_error_ <= 1e-7 * squared_size_) ? 4 : 0);
  }

  std::string_view name;

 private:
  void compare(double got, double due) {
    if (std::isfinite(due)) squared_size_ += due * due;
    if (got == due ||
        (std::isnan(got) && !std::isfinite(due) && (std::isnan(due) || !output_.tensor->format->has_infinity())))
      return;
    const double error = std::abs(got - due);
    squared_error_ += error * error;
    constexpr std::array<uint32_t, 3> kBits = {1, 2, 8};
    for (size_t i = 0; i < kBits.size(); ++i) {
      if (!(error <= tolerances_[i].absolute + tolerances_[i].relative * std::abs(due)) || std::isinf(due))
        alarms_ |= kBits[i];
    }
  }

  const Stored& output_;
  std::span<const Stored> tensors_;
  std::array<Tolerance, 3> tolerances_;
  bool all_in_f32_;
  std::vector<double> got_;
  uint32_t alarms_ = 0;
  double squared_error_ = 0;
  double squared_size_ = 0;
};

std::vector<UsualJudge> usual_judges(const Problem& problem, const Answer& answer) {
  std::vector<UsualJudge> judges;
  for (const Stored& stored : answer.tensors) {
    if (stored.tensor->is_output) judges.emplace_back(problem, stored, answer.tensors);
  }
  return judges;
}

}  // namespace

void add_usual_alarms(const Problem& problem, const std::vector<Answer>& answers,
                      std::vector<std::vector<Result>>& results) {
  if (answers.empty()) return;
  for (std::vector<Result>& own : results) {
    for (Result& result : own) result.alarms = ~0U;
  }
  // A small depth only saves the time for a bound that is not needed here.
  for (const Contract& settled : settled_contracts(problem, Contract::parse("depth=1"))) {
    std::vector<std::vector<UsualJudge>> judges;
    judges.reserve(answers.size());
    for (const Answer& answer : answers) judges.push_back(usual_judges(problem, answer));
    StoredInputs inputs(answers.front().tensors);
    stream_reference(problem, settled, inputs, {.needs_bounds = false},
                     [&](std::string_view output, int64_t row, const Expected& expected) {
                       for (std::vector<UsualJudge>& own : judges) {
                         if (UsualJudge* judge = find_named(own, output)) judge->add(row, expected.value);
                       }
                     });
    for (size_t answer = 0; answer < answers.size(); ++answer) {
      for (size_t i = 0; i < judges[answer].size(); ++i) results[answer][i].alarms &= judges[answer][i].alarms();
    }
  }
}

}  // namespace normcheck
