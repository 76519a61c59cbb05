#include "harness/diagnosis/prober.h"

#include "harness/cases/fitter.h"
#include "harness/run/call/loaded_case.h"
#include "support/input_error.h"
#include "support/interrupt.h"

namespace normcheck {

Outcome Prober::ask(Request request, const KernelInfo& kernel, const Cases& cases) {
  request.kernels = {kernel};
  request.threads = limits_.threads;
  request.host = kernel.host;
  for (const Case* subject : cases) request.cases.push_back(CaseText::of(*subject));
  try {
    return worker_.ask(request, limits_.timeout, limits_.dispatcher);
  } catch (const InputError&) {
    return {Reply()};
  } catch (const Interrupted&) {
    worker_.stop();
    return {Reply()};
  }
}

DeclarationText Prober::advise(const KernelInfo& kernel, const Cases& cases, std::vector<std::string> unjudged) {
  return ask({.kind = Request::Kind::explain, .unjudged = std::move(unjudged)}, kernel, cases)
      .reply.value_or(Reply())
      .advice;
}

Explained Prober::explain(const KernelInfo& kernel, std::string_view output, const Cases& cases,
                          const Cases& controls) {
  const Request request{.kind = Request::Kind::explain, .output = std::string(output), .controls = controls.size()};
  return ask(request, kernel, cases + controls).reply.value_or(Reply()).explained;
}

Observations Prober::observe(const KernelInfo& kernel, const Case& subject) {
  return ask({Request::Kind::observe}, kernel, {&subject}).reply.value_or(Reply()).observations;
}

std::vector<Result> Prober::judge(const KernelInfo& kernel, const Case& subject) {
  if (!Fitter(subject.problem().op(), kernel.declared, share_inputs(kernel.weights)).skip_reason(subject).empty())
    return {};
  Outcome outcome = ask({Request::Kind::judge}, kernel, {&subject});
  return outcome.reply ? std::move(outcome.reply->results)
                       : results_without_outputs(subject, kernel, outcome.verdict, outcome.cause);
}

}  // namespace normcheck
