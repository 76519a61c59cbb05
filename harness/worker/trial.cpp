#include "harness/worker/trial.h"

#include <cfenv>
#include <deque>

#include "harness/judge/element.h"
#include "harness/judge/judge.h"
#include "harness/worker/kernel_call.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

struct Attempt {
  const KernelInfo& kernel;
  const KernelCall& call;
  nc_status status;
  std::string_view trespass;  // the cause, if it wrote to an input or beside one
};

std::vector<std::string> digests_of(const std::vector<Operand>& operands) {
  std::vector<std::string> digests;
  digests.reserve(operands.size());
  for (const Operand& operand : operands) digests.push_back(operand.stored().digest());
  return digests;
}

nc_status call_once(KernelCall& call) {
  // A kernel that changes the rounding mode must not change the reference with it.
  std::fenv_t environment;
  std::fegetenv(&environment);
  nc_status status = call.prepare();
  if (status == NC_OK) status = call.run();
  call.collect();
  call.release();
  std::fesetenv(&environment);
  return status;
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

// Adds what the values alone do not show, and a result for each output that the kernel was not asked for.
std::vector<Result> complete(const Case& subject, const Attempt& attempt, std::vector<Result> judged) {
  for (size_t i = 0; i < judged.size(); ++i) {
    const Operand& output = attempt.call.outputs()[i];
    Result& result = judged[i];
    result.subject = &subject;
    result.impl = attempt.kernel.name;
    result.contract = attempt.kernel.contract;
    result.digest = output.stored().digest();
    const std::string_view trespass = output.is_contained() ? attempt.trespass : cause::kWriteOutside;
    if (trespass.empty()) continue;
    if (result.verdict != Verdict::fail) result.worst = {};
    result.verdict = Verdict::fail;
    result.cause = trespass;
    result.score = kInfinity;
  }
  for (const Tensor& tensor : subject.tensors()) {
    if (!tensor.is_output || is_asked_for(attempt.kernel, tensor)) continue;
    judged.push_back({&subject, attempt.kernel.name, tensor.name, attempt.kernel.contract, Verdict::unsupported,
                      undeclared(tensor.feature)});
  }
  return judged;
}

}  // namespace

std::vector<Result> run_trial(const Case& subject, const std::vector<KernelInfo>& kernels, int threads,
                              const Watch& watch) {
  const Tensors tensors = subject.tensors();
  std::vector<Operand> inputs = make_inputs(subject, tensors);
  const std::vector<std::string> digests = digests_of(inputs);

  std::deque<KernelCall> calls;
  std::vector<Attempt> attempts;
  for (const KernelInfo& kernel : kernels) {
    KernelCall& call = calls.emplace_back(kernel, subject.problem(), tensors, inputs, threads);
    Attempt& attempt = attempts.emplace_back(Attempt{kernel, call});
    watch(attempts.size() - 1, [&] { attempt.status = call_once(call); });
    if (!std::all_of(inputs.begin(), inputs.end(), std::mem_fn(&Operand::is_contained)))
      attempt.trespass = cause::kWriteOutside;
    if (digests_of(inputs) != digests) attempt.trespass = cause::kInputModified;
    if (attempt.trespass.empty()) continue;
    inputs.clear();
    inputs = make_inputs(subject, tensors);
  }

  std::vector<Answer> answers;
  for (const Attempt& attempt : attempts) {
    if (attempt.status != NC_OK) continue;
    Answer& answer = answers.emplace_back(Answer{Contract::parse(attempt.kernel.contract)});
    for (const Operand& input : inputs) answer.tensors.push_back(input.stored());
    for (const Operand& output : attempt.call.outputs()) answer.tensors.push_back(output.stored());
  }
  std::vector<std::vector<Result>> judged = judge(subject.problem(), answers);

  std::vector<Result> results;
  auto next = judged.begin();
  for (const Attempt& attempt : attempts) {
    std::vector<Result> own =
        attempt.status == NC_OK ? complete(subject, attempt, std::move(*next++)) : refusal(subject, attempt);
    std::move(own.begin(), own.end(), std::back_inserter(results));
  }
  return results;
}

std::vector<Result> results_without_outputs(const Case& subject, const KernelInfo& kernel, Verdict verdict,
                                            const std::string& cause) {
  std::vector<Result> results;
  for (const Tensor& tensor : subject.tensors()) {
    if (!tensor.is_output) continue;
    results.push_back({&subject, kernel.name, tensor.name, kernel.contract, verdict, cause});
    if (is_asked_for(kernel, tensor)) continue;
    results.back().verdict = Verdict::unsupported;
    results.back().cause = undeclared(tensor.feature);
  }
  return results;
}

std::string undeclared(std::string_view feature) { return fmt::format("does not declare {}", feature); }

}  // namespace normcheck
