#include "harness/diagnosis/prober.h"

#include "harness/cases/fitter.h"
#include "harness/run/call/loaded_case.h"
#include "support/input_error.h"
#include "support/interrupt.h"

namespace normcheck {

Outcome Prober::ask(Request request, const KernelInfo& kernel, const Cases& cases) {
  if (was_interrupted()) return {Reply()};
  request.kernels = {kernel};
  request.threads = limits_.threads;
  request.host = kernel.host;
  const size_t first_control = cases.size() - request.controls;
  try {
    for (size_t i = 0; i < cases.size(); ++i) {
      const bool is_control = i >= first_control;
      if (request.cases.emplace_back(CaseText::of(*cases[i])).unrecorded.empty() ||
          request.kind == Request::Kind::judge)
        continue;
      request.cases.pop_back();
      request.controls -= is_control ? 1 : 0;
    }
    if (request.cases.empty()) return {Reply()};
    worker_.submit(request, limits_.timeout, limits_.dispatcher);
    if (turn_ != nullptr) turn_->unlock();
    const std::unique_ptr<std::unique_lock<std::mutex>, void (*)(std::unique_lock<std::mutex>*)> resume(
        turn_, [](auto* turn) { turn->lock(); });
    return WorkerProcess::wait_for_any({&worker_}).second;
  } catch (const InputError&) {
    return {Reply()};
  } catch (const Interrupted&) {
    worker_.stop();
    return {Reply()};
  }
}

Advice Prober::advise(const KernelInfo& kernel, const Cases& cases, const Cases& further,
                      std::vector<std::string> unjudged) {
  const Request request{.kind = Request::Kind::advise, .controls = further.size(), .unjudged = std::move(unjudged)};
  return ask(request, kernel, cases + further).reply.value_or(Reply()).advice;
}

Explained Prober::explain(const KernelInfo& kernel, std::string_view output, const Cases& cases,
                          const Cases& controls) {
  const Request request{.kind = Request::Kind::explain, .output = std::string(output), .controls = controls.size()};
  return ask(request, kernel, cases + controls).reply.value_or(Reply()).explained;
}

std::vector<uint8_t> Prober::covered_by(const std::string& cause, const KernelInfo& kernel, std::string_view output,
                                        const Cases& cases) {
  const Request request{.kind = Request::Kind::explain, .output = std::string(output), .cause = cause};
  std::vector<uint8_t> covered = ask(request, kernel, cases).reply.value_or(Reply()).explained.covered;
  covered.resize(cases.size());
  return covered;
}

Observations Prober::observe(const KernelInfo& kernel, const Case& test_case) {
  return ask({Request::Kind::observe}, kernel, {&test_case}).reply.value_or(Reply()).observations;
}

std::vector<Result> Prober::judge(const KernelInfo& kernel, const Case& test_case, std::string_view weighed) {
  if (!Fitter(test_case.problem().op(), kernel.declared, share_inputs(kernel.weights)).skip_reason(test_case).empty())
    return {};
  Outcome outcome = ask({.kind = Request::Kind::judge, .output = std::string(weighed)}, kernel, {&test_case});
  return outcome.reply ? std::move(outcome.reply->results)
                       : results_without_outputs(test_case, kernel, outcome.verdict, outcome.cause);
}

const KernelInfo& kernel_of(const Result& result, const std::vector<Backend>& backends) {
  for (const Backend& backend : backends) {
    for (const KernelInfo& kernel : backend.kernels) {
      if (kernel.name == result.impl && kernel.op == result.test_case->problem().op().name) return kernel;
    }
  }
  throw std::logic_error("no kernel is named " + result.impl);
}

}  // namespace normcheck
