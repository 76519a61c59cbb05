#include "harness/worker/trial.h"

#include <cfenv>

#include "harness/judge/element.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

nc_status call_once(KernelCall& call) {
  // A kernel that changes the rounding mode must not change the reference with it.
  std::fenv_t environment;
  std::fegetenv(&environment);
  nc_status status = call.prepare();
  if (status == NC_OK) status = call.run();
  if (status == NC_OK) status = call.finish();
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

std::string_view trespass_of(const Attempt& attempt, const Operand& output) {
  if (!output.is_contained()) return cause::kWriteOutside;
  if (!attempt.modified.empty()) return cause::kInputModified;
  return attempt.wrote_beside_input ? cause::kWriteOutside : "";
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

Trial::Trial(const Case& subject, int threads, Watch watch)
    : subject(subject),
      threads_(threads),
      watch_(std::move(watch)),
      tensors_(subject.tensors()),
      inputs_(make_inputs(subject, tensors_)) {
  digests_.reserve(inputs_.size());
  for (const Operand& input : inputs_) digests_.push_back(input.stored().digest());
}

const Attempt& Trial::run(const KernelInfo& kernel, size_t index) {
  Attempt& attempt = *attempts_.emplace_back(new Attempt{kernel, {kernel, subject, inputs_, threads_}});
  watch_(index, [&] { attempt.status = call_once(attempt.call); });
  bool spoilt = false;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Stored& stored = inputs_[i].stored();
    if (!inputs_[i].is_contained()) attempt.wrote_beside_input = true;
    if (stored.digest() == digests_[i]) continue;
    spoilt = true;
    if (!lists(kernel.declared.overwrites, stored.name)) attempt.modified.emplace_back(stored.name);
  }
  if (spoilt || attempt.wrote_beside_input) {
    inputs_.clear();
    inputs_ = make_inputs(subject, tensors_);
  }
  return attempt;
}

Answer Trial::answer_of(const Attempt& attempt) const {
  Answer answer{Contract::parse(attempt.kernel.declared.contract)};
  for (const Operand& input : inputs_) answer.tensors.push_back(input.stored());
  for (const Operand& output : attempt.call.outputs()) answer.tensors.push_back(output.stored());
  return answer;
}

std::vector<Result> Trial::results() const {
  std::vector<Answer> answers;
  for (const auto& attempt : attempts_) {
    if (attempt->status == NC_OK) answers.push_back(answer_of(*attempt));
  }
  std::vector<std::vector<Result>> judged = judge(subject.problem(), answers);

  std::vector<Result> results;
  auto next = judged.begin();
  for (const auto& attempt : attempts_) {
    std::vector<Result> own =
        attempt->status == NC_OK ? complete(subject, *attempt, std::move(*next++)) : refusal(subject, *attempt);
    std::move(own.begin(), own.end(), std::back_inserter(results));
  }
  return results;
}

std::vector<Result> run_trial(const Case& subject, const std::vector<KernelInfo>& kernels, int threads,
                              const Watch& watch) {
  Trial trial(subject, threads, watch);
  for (size_t i = 0; i < kernels.size(); ++i) trial.run(kernels[i], i);
  return trial.results();
}

std::vector<Result> results_without_outputs(const Case& subject, const KernelInfo& kernel, Verdict verdict,
                                            const std::string& cause) {
  std::vector<Result> results;
  for (const Tensor& tensor : subject.tensors()) {
    if (!tensor.is_output) continue;
    results.push_back({&subject, kernel.name, tensor.name, kernel.declared.contract, verdict, cause});
    if (kernel.declared.asks_for(tensor)) continue;
    results.back().verdict = Verdict::unsupported;
    results.back().cause = undeclared(tensor.feature);
  }
  return results;
}

}  // namespace normcheck
