#include "harness/diagnosis/interrogator.h"

#include "harness/cases/fitter.h"
#include "harness/run/interrupt.h"
#include "harness/worker/trial.h"
#include "support/input_error.h"

namespace normcheck {

Outcome Interrogator::ask(Request request, const KernelInfo& kernel, const Cases& cases) {
  request.kernels = {kernel};
  request.threads = limits_.threads;
  request.host = kernel.host;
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

Declaration Interrogator::habits(const KernelInfo& kernel, const Cases& cases, std::vector<std::string> unjudged) {
  return ask({.kind = Request::Kind::explain, .unjudged = std::move(unjudged)}, kernel, cases)
      .reply.value_or(Reply())
      .advice;
}

Explained Interrogator::explain(const KernelInfo& kernel, std::string_view output, const Cases& cases,
                                const Cases& witnesses) {
  const Request request{.kind = Request::Kind::explain, .output = std::string(output), .witnesses = witnesses.size()};
  return ask(request, kernel, cases + witnesses).reply.value_or(Reply()).explained;
}

Observations Interrogator::observe(const KernelInfo& kernel, const Case& subject) {
  return ask({Request::Kind::observe}, kernel, {&subject}).reply.value_or(Reply()).observations;
}

std::vector<Result> Interrogator::judge(const KernelInfo& kernel, const Case& subject) {
  if (!Fitter(subject.problem().op(), kernel.declared, share_inputs(kernel.weights)).objection(subject).empty())
    return {};
  Outcome outcome = ask({Request::Kind::judge}, kernel, {&subject});
  return outcome.reply ? std::move(outcome.reply->results)
                       : results_without_outputs(subject, kernel, outcome.verdict, outcome.cause);
}

}  // namespace normcheck
