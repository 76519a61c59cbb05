#include "harness/diagnosis/shrink.h"

#include <numeric>
#include <set>

#include "harness/cases/fitter.h"
#include "harness/judge/element.h"
#include "support/input_error.h"
#include "support/lists.h"

namespace normcheck {
namespace {

class Shrinker {
 public:
  Shrinker(const Result& failure, const KernelInfo& kernel, Prober& prober)
      : result(failure),
        kernel_(kernel),
        prober_(prober),
        fitter_(failure.test_case->problem().op(), kernel.declared, share_inputs(kernel.weights)),
        // A crash costs a worker, and a hang the timeout.
        budget_(failure.verdict == Verdict::timeout ? 0
                : !failure.digest.empty()           ? 80
                : kernel.host.empty()               ? 24
                                                    : 4) {}

  void run() {
    for (const auto& setting : Settings(now().problem().settings())) {
      const std::string& fallback = find_named(now().problem().op().options, setting.first)->fallback;
      take([&] {
        return Case(now().problem().with({{setting.first, fallback}}), now().inputs(), now().seed(), now().saved());
      });
    }
    for (size_t i = 0; i < now().problem().sizes().size(); ++i) lower(i);
    take([&] { return Case(now().problem(), InputKind(), now().seed(), now().saved()); });
    take([&] { return Case(now().problem(), now().inputs(), 1, now().saved()); });
  }

  std::shared_ptr<const Case> best;
  Result result;

 private:
  [[nodiscard]] const Case& now() const { return *result.test_case; }

  // First the small sizes, where most faults show already; then by halving, for one that starts at some size.
  void lower(size_t dimension) {
    const auto fails_at = [&](int64_t size) {
      Shape sizes = now().problem().sizes();
      sizes[dimension] = size;
      return take([&] { return Case(now().problem().resized(sizes), now().inputs(), now().seed(), now().saved()); });
    };
    int64_t fails = now().problem().sizes()[dimension];
    int64_t passes = 0;
    for (const int64_t size : {1, 2, 3, 4, 5, 8, 9}) {
      if (size >= fails || fails_at(size)) return;
      passes = size;
    }
    while (fails - passes > 1) {
      const int64_t middle = std::midpoint(passes, fails);
      (fails_at(middle) ? fails : passes) = middle;
    }
  }

  // Goes on from the case that `make` gives, if that fails in the same way.
  bool take(const std::function<Case()>& make) {
    std::shared_ptr<const Case> other;
    try {
      other = std::make_shared<Case>(fitter_.fit(make()));
    } catch (const InputError&) {
      return false;
    }
    if (other->id() == now().id()) return true;
    if (other->elements() > now().elements() || !tried_.insert(other->id()).second || budget_-- <= 0) return false;
    for (Result& found : prober_.judge(kernel_, *other)) {
      if (found.output != result.output || found.verdict != result.verdict || symptom_of(found) != symptom_of(result))
        continue;
      if (contains(cause::kOfValues, result.cause) && found.cause != result.cause) continue;
      best = std::move(other);
      result = std::move(found);
      result.test_case = best.get();
      return true;
    }
    return false;
  }

  const KernelInfo& kernel_;
  Prober& prober_;
  Fitter fitter_;
  int budget_;
  std::set<std::string> tried_;
};

}  // namespace

bool is_smaller(const Case* a, const Case* b) {
  const auto size = [](const Case* one) {
    return std::tuple<int64_t, size_t, std::string_view>(one->elements(), one->id().size(), one->id());
  };
  return size(a) < size(b);
}

std::string symptom_of(const Result& result) {
  if (result.cause == cause::kNotFinite || result.cause == cause::kHidesNonFinite)
    return std::string(cause::kWrongValue);
  std::string symptom = result.cause;  // a kernel's message may hold the sizes of the case
  std::erase_if(symptom, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  return symptom;
}

std::pair<std::shared_ptr<const Case>, Result> shrink(const Result& failure, const KernelInfo& kernel, Prober& prober) {
  Shrinker shrinker(failure, kernel, prober);
  shrinker.run();
  return {shrinker.best, shrinker.result};
}

}  // namespace normcheck
