#include "harness/commands/saved/in_place.h"

#include <chrono>

#include "harness/cases/random.h"
#include "harness/cases/saved/recognize.h"
#include "harness/judge/judge.h"
#include "support/input_error.h"

namespace normcheck {

std::optional<SavedRun> pass_in_place(const std::vector<BorrowedTensor>& given, const RunOptions& options) {
  constexpr double kLarge = 1e6;  // below this much work, a sweep's copies cost little
  const Operator& op = find_operator(options.ops.front());
  if (op.formula.empty() || !options.known.empty() || !options.declared.types.empty()) return std::nullopt;
  TensorFile outlines;
  for (const BorrowedTensor& one : given) {
    if (!contains(names_of(formats()), one.type)) return std::nullopt;
    outlines.tensors.push_back({one.name, one.type, one.shape});
  }
  if (given.size() != possible_tensors(op).size()) return std::nullopt;
  const Declaration declared = declaration_for(options, op, {});
  const Problem problem = recognize(op, outlines, declared.built_in);
  const Tensors tensors = op.tensors(problem);
  Answer answer{declared.contract};
  std::string digests;
  for (const Tensor& tensor : tensors) {
    const BorrowedTensor* one = find_named(given, tensor.name);
    if (op.work(problem) < kLarge || one == nullptr || one->type != tensor.format->name || one->shape != tensor.shape)
      return std::nullopt;
    const Stored& stored = answer.tensors.emplace_back(Stored{tensor.name, &tensor, one->data, tensor.cols});
    if (!tensor.is_output) digests += stored.digest();
  }

  const auto start = std::chrono::steady_clock::now();
  Sweep sweep{.options = options, .suite = "the given tensors"};
  sweep.cases.emplace_back(problem, InputKind(), 1,
                           std::make_shared<SavedInputs>(fmt::format("{:016x}", hash_text(digests))));
  sweep.backends = {{.name = "saved", .kernels = {{.name = "saved", .op = op.name, .declared = declared}}}};
  sweep.judged.results = judge(problem, {answer}).front();
  for (Result& result : sweep.judged.results) {
    if (result.verdict != Verdict::pass) return std::nullopt;
    result.subject = &sweep.cases.front();
    result.impl = "saved";
    result.contract = declared.contract.text();
    result.digest = find_named(answer.tensors, result.output)->digest();
  }
  sweep.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return save(sweep);
}

}  // namespace normcheck
