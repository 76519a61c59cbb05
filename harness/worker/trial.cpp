#include "harness/worker/trial.h"

#include "harness/audit/usual_checks.h"
#include "harness/judge/element.h"
#include "harness/worker/float_mode.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

void call_once(Attempt& attempt) {
  const FloatMode mode;
  KernelCall& call = attempt.call;
  attempt.status = call.prepare();
  if (attempt.status == NC_OK) attempt.status = call.run();
  if (attempt.status == NC_OK) attempt.status = call.finish();
  call.collect();
  call.release();
  attempt.changed_mode = mode.has_changed();
}

std::vector<Result> refusal(const Case& subject, const Attempt& attempt) {
  const std::string message = attempt.call.message();
  if (attempt.status == NC_UNSUPPORTED) {
    return results_without_outputs(subject, attempt.kernel, Verdict::unsupported,
                                   message.empty() ? "refused" : message);
  }
  return results_without_outputs(subject, attempt.kernel, Verdict::crash,
                                 "returned an error" + (message.empty() ? "" : ": " + message));
}

std::string_view trespass_of(const Attempt& attempt, const Operand& output) {
  if (!output.is_contained()) return cause::kWriteOutside;
  if (!attempt.modified.empty()) return cause::kInputModified;
  if (attempt.wrote_beside_input) return cause::kWriteOutside;
  return attempt.changed_mode ? cause::kModeChanged : "";
}

// Optional outputs have one column.
bool is_untouched(const Stored& output) {
  for (int64_t row = 0; row < output.tensor->rows; ++row) {
    if (!output.is_poison(row, 0)) return false;
  }
  return true;
}

// Adds what the values alone do not show, and a result for each output that the kernel was not asked for.
std::vector<Result> complete(const Case& subject, const Attempt& attempt, std::vector<Result> judged) {
  const KernelInfo& kernel = attempt.kernel;
  for (size_t i = 0; i < judged.size(); ++i) {
    const Operand& output = attempt.call.outputs()[i];
    Result& result = judged[i];
    result.subject = &subject;
    result.impl = kernel.name;
    result.contract = kernel.declared.contract;
    result.digest = output.stored().digest();
    const std::string_view trespass = trespass_of(attempt, output);
    if (!kernel.declared.owes(*output.stored().tensor) && is_untouched(output.stored())) {
      result = {&subject,        kernel.name,          result.output,
                result.contract, Verdict::unsupported, fmt::format("{} {}", result.output, cause::kNotGiven)};
      continue;
    }
    if (trespass.empty()) continue;
    if (result.verdict != Verdict::fail) result.worst = {};
    result.verdict = Verdict::fail;
    result.cause = trespass;
    result.score = kInfinity;
  }
  for (const Tensor& tensor : subject.tensors()) {
    if (!tensor.is_output || kernel.declared.asks_for(tensor)) continue;
    judged.push_back({&subject, kernel.name, tensor.name, kernel.declared.contract, Verdict::unsupported,
                      undeclared(tensor.feature)});
  }
  return judged;
}

}  // namespace

Trial::Trial(const Case& subject, Rig rig, const Trial* whole)
    : subject(subject), rig_(std::move(rig)), whole_(whole), tensors_(subject.tensors()) {
  lay_inputs();
}

void Trial::lay_inputs() {
  const Problem& problem = subject.problem();
  inputs_.clear();
  if (whole_ == nullptr) {
    const Flush end = (problem.rows() + problem.cols()) % 3 == 0 ? Flush::start : Flush::end;
    inputs_ = make_inputs(subject, tensors_, rig_.guards_inputs ? end : Flush::none);
    return;
  }
  for (const Tensor& tensor : tensors_) {
    if (tensor.is_output) continue;
    const Stored& all = whole_->inputs_[inputs_.size()].stored();
    inputs_.emplace_back(tensor, problem).copy_rows(all, all.tensor->rows - tensor.rows);
  }
}

const Attempt& Trial::run(const KernelInfo& kernel, size_t index, bool may_be_in_place) {
  Attempt& attempt =
      *attempts_.emplace_back(new Attempt{kernel, {kernel, subject, inputs_, rig_.threads, may_be_in_place}});
  rig_.watch(index, [&] { call_once(attempt); });
  bool spoilt = false;
  for (const Operand& input : inputs_) {
    const Stored& stored = input.stored();
    if (!input.is_contained()) attempt.wrote_beside_input = true;
    if (input.is_unchanged()) continue;
    spoilt = true;
    if (!lists(kernel.declared.overwrites, stored.name)) attempt.modified.emplace_back(stored.name);
  }
  if (spoilt || attempt.wrote_beside_input) lay_inputs();
  return attempt;
}

Answer Trial::answer_of(const Attempt& attempt) const {
  Answer answer{Contract::parse(attempt.kernel.declared.contract)};
  for (const Operand& input : inputs_) answer.tensors.push_back(input.stored());
  for (const Operand& output : attempt.call.outputs()) answer.tensors.push_back(output.stored());
  return answer;
}

std::vector<std::vector<Result>> Trial::results() const {
  std::vector<Answer> answers;
  for (const auto& attempt : attempts_) {
    if (attempt->status == NC_OK) answers.push_back(answer_of(*attempt));
  }
  std::vector<std::vector<Result>> judged = judge(subject.problem(), answers);
  if (rig_.compares) add_usual_alarms(subject.problem(), answers, judged);

  std::vector<std::vector<Result>> results;
  results.reserve(attempts_.size());
  auto next = judged.begin();
  for (const auto& attempt : attempts_) {
    results.push_back(attempt->status == NC_OK ? complete(subject, *attempt, std::move(*next++))
                                               : refusal(subject, *attempt));
  }
  return results;
}

std::vector<Result> results_without_outputs(const Case& subject, const KernelInfo& kernel, Verdict verdict,
                                            const std::string& cause) {
  std::vector<Result> results;
  for (const Tensor& tensor : subject.tensors()) {
    if (!tensor.is_output) continue;
    results.push_back({&subject, kernel.name, tensor.name, kernel.declared.contract, verdict, cause});
    if (verdict == Verdict::fail) results.back().score = kInfinity;
    if (kernel.declared.owes(tensor)) continue;
    results.back().verdict = Verdict::unsupported;
    results.back().cause = undeclared(tensor.feature);
  }
  return results;
}

}  // namespace normcheck
