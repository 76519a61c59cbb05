#include "harness/diagnosis/interrogator.h"

#include "harness/cases/fitter.h"
#include "harness/run/interrupt.h"
#include "harness/worker/trial.h"
#include "support/input_error.h"

namespace normcheck {

Outcome Interrogator::ask(Request::Kind kind, const KernelInfo& kernel, const std::vector<const Case*>& cases) {
  Request request{.kind = kind, .kernels = {kernel}, .threads = limits_.threads, .host = kernel.host};
  for (const Case* subject : cases) request.cases.push_back(CaseText::of(*subject));
  try {
    return worker_.ask(request, limits_.timeout);
  } catch (const InputError&) {
    return {Reply()};
  } catch (const Interrupted&) {
    worker_.stop();
    return {Reply()};
  }
}

Declaration Interrogator::habits(const KernelInfo& kernel, const std::vector<const Case*>& cases) {
  return ask(Request::Kind::explain, kernel, cases).reply.value_or(Reply()).advice;
}

std::vector<Result> Interrogator::judge(const KernelInfo& kernel, const Case& subject) {
  if (!Fitter(subject.problem().op(), kernel.declared, share_inputs(kernel.weights)).objection(subject).empty())
    return {};
  Outcome outcome = ask(Request::Kind::judge, kernel, {&subject});
  return outcome.reply ? std::move(outcome.reply->results)
                       : results_without_outputs(subject, kernel, outcome.verdict, outcome.cause);
}

}  // namespace normcheck
