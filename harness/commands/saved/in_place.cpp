#include "harness/commands/saved/in_place.h"

#include <chrono>
#include <future>

#include "harness/cases/saved/recognize.h"
#include "harness/judge/judge.h"
#include "support/changed.h"
#include "support/input_error.h"
#include "support/machine.h"

namespace normcheck {
namespace {

// None unless each tensor has a place, with just its type and size, and no input is missing.
std::optional<Answer> answer_in(const std::vector<BorrowedTensor>& given, const Tensors& tensors,
                                const Contract& contract) {
  Answer answer{contract};
  for (const Tensor& tensor : tensors) {
    const BorrowedTensor* one = find_named(given, tensor.name);
    if (one == nullptr && tensor.is_output && !tensor.feature.empty()) continue;
    if (one == nullptr || one->type != tensor.format->name || one->shape != tensor.shape) return std::nullopt;
    answer.tensors.push_back({tensor.name, &tensor, one->data, tensor.cols});
  }
  return answer.tensors.size() == given.size() ? std::optional(answer) : std::nullopt;
}

SharedInputs hash_inputs(const Answer& answer) {
  std::vector<SavedTensor> outlines;
  for (const Stored& one : answer.tensors) {
    if (!one.tensor->is_output)
      outlines.push_back({one.tensor->name, std::string(one.tensor->format->name), one.tensor->shape});
  }
  return std::make_shared<SavedInputs>(outlines, [&](const SavedTensor& outline) {
    const Stored& one = *find_named(answer.tensors, outline.name);
    return std::string_view(reinterpret_cast<const char*>(one.data), one.tensor->rows * one.row_bytes());
  });
}

constexpr double kLarge = 1e6;  // below this much work, a sweep's copies cost little, and so do threads gain

// The problem that some tensors pose. None of it may move, since the answer points into the rest.
struct Posed {
  Posed(const Operator& op, const std::vector<BorrowedTensor>& given, const RunOptions& options)
      : declared(declaration_for(options, op, {})),
        problem(problem_in(op, given, declared)),
        tensors(op.tensors(problem)),
        answer(answer_in(given, tensors, declared.contract)),
        work(op.work(problem)) {}
  Posed(const Posed&) = delete;
  Posed& operator=(const Posed&) = delete;

  static Problem problem_in(const Operator& op, const std::vector<BorrowedTensor>& given, const Declaration& declared) {
    TensorFile outlines;
    for (const BorrowedTensor& one : given) outlines.tensors.push_back({one.name, one.type, one.shape});
    return recognize(op, outlines, declared.built_in);
  }

  [[nodiscard]] int cores() const { return work < kLarge ? 1 : available_cores(); }
  [[nodiscard]] std::launch launch() const { return cores() > 1 ? std::launch::async : std::launch::deferred; }

  [[nodiscard]] std::vector<Result> judged() const {
    std::map<std::string_view, std::future<std::string>> digests;
    for (const Stored& one : answer->tensors) {
      if (one.tensor->is_output) digests[one.name] = std::async(launch(), &Stored::digest, one);
    }
    std::vector<Result> results = judge(problem, {*answer}, cores()).front();
    for (Result& result : results) result.digest = digests.at(result.output).get();
    return results;
  }

  Declaration declared;
  Problem problem;
  Tensors tensors;
  std::optional<Answer> answer;
  double work;
};

std::optional<SavedRun> judged_in_place(const std::vector<BorrowedTensor>& given, const RunOptions& options,
                                        bool must_pass) {
  const Operator& op = find_operator(options.ops.front());
  if (!options.known.empty() || !options.declared.types.empty() || !options.dtypes.empty() || op.recordings != nullptr)
    return std::nullopt;
  if (!std::ranges::all_of(given, [](const BorrowedTensor& one) { return contains(names_of(formats()), one.type); }))
    return std::nullopt;
  const Posed posed(op, given, options);
  const auto& [declared, problem, tensors, answer, work] = posed;
  if (!answer || (must_pass && work < kLarge)) return std::nullopt;

  const auto start = std::chrono::steady_clock::now();
  std::future<SharedInputs> inputs = std::async(posed.launch(), hash_inputs, *answer);
  const std::vector<Result> judged = posed.judged();
  if (must_pass && std::ranges::any_of(judged, [](const Result& one) { return one.verdict != Verdict::pass; }))
    return std::nullopt;

  Sweep sweep{.options = options, .suite = "the given tensors"};
  const Case& test_case = sweep.cases.emplace_back(problem, InputKind(), 1, inputs.get());
  sweep.backends = {{.name = "saved", .kernels = {{.name = "saved", .op = op.name, .declared = declared}}}};
  for (const Tensor& tensor : tensors) {
    if (!tensor.is_output) continue;
    const auto found = std::ranges::find(judged, tensor.name, &Result::output);
    Result result{.output = tensor.name,
                  .verdict = Verdict::unsupported,
                  .cause = fmt::format("{} {}", tensor.name, cause::kNotGiven),
                  .absence = Absence::not_given};
    if (found != judged.end()) result = *found;
    std::tie(result.test_case, result.impl, result.contract) = std::tuple(&test_case, "saved", declared.text.contract);
    sweep.judged.results.push_back(std::move(result));
  }
  sweep.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return save(sweep);
}

}  // namespace

std::optional<SavedRun> judge_in_place(const std::vector<BorrowedTensor>& given, const RunOptions& options) {
  return judged_in_place(given, options, false);
}

std::vector<AccuracyRow> judge_call(const Operator& op, const std::vector<BorrowedTensor>& given,
                                    const RunOptions& options, double most_work, Texts& texts) {
  Posed posed(op, given, options);
  if (!posed.answer) reject("its tensors are not those of {}", op.plain_name());
  posed.answer->sample = {std::min(most_work / posed.work, 1.0), options.seed};
  posed.answer->noise = kNoiseOfInputs;  // nobody has chosen these, so better ones cannot be asked for
  const Case test_case(posed.problem, InputKind(), 1);
  std::vector<AccuracyRow> rows;
  for (Result& result : posed.judged()) {
    std::tie(result.test_case, result.contract) = std::tuple(&test_case, posed.declared.text.contract);
    rows.push_back(row_of(result, texts));
  }
  return rows;
}

std::optional<SavedRun> pass_in_place(const std::vector<BorrowedTensor>& given, const RunOptions& options) {
  return judged_in_place(given, options, true);
}

}  // namespace normcheck
