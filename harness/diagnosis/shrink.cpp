#include "harness/diagnosis/shrink.h"

#include <numeric>
#include <set>

#include "harness/cases/fitter.h"
#include "harness/judge/element.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

class Shrinker {
 public:
  Shrinker(const Result& failure, const KernelInfo& kernel, Interrogator& interrogator)
      : result(failure),
        kernel_(kernel),
        interrogator_(interrogator),
        fitter_(failure.subject->problem().op(), kernel.declared, share_inputs(kernel.weights)),
        // A crash costs a worker, and a hang the timeout.
        budget_(failure.verdict == Verdict::timeout ? 0
                : !failure.digest.empty()           ? 80
                : kernel.host.empty()               ? 24
                                                    : 4) {}

  void run() {
    for (const auto& setting : Settings(now().problem().settings())) {
      Settings fewer = now().problem().settings();
      fewer.erase(setting.first);
      take(now().problem().shape(), fewer, now().inputs(), now().seed());
    }
    lower(true);
    lower(false);
    take(now().problem().shape(), now().problem().settings(), InputKind(), now().seed());
    take(now().problem().shape(), now().problem().settings(), now().inputs(), 1);
  }

  std::shared_ptr<const Case> best;
  Result result;

 private:
  [[nodiscard]] const Case& now() const { return *result.subject; }

  // First the small sizes, where most faults show already; then by halving, for one that starts at some size.
  void lower(bool rows) {
    const auto fails_at = [&](int64_t size) {
      const Problem& problem = now().problem();
      Settings settings = problem.settings();
      settings.erase("dims");
      return take(rows ? Shape{size, problem.cols()} : Shape{problem.rows(), size}, settings, now().inputs(),
                  now().seed());
    };
    int64_t fails = rows ? now().problem().rows() : now().problem().cols();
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

  bool take(const Shape& shape, const Settings& settings, const InputKind& inputs, uint64_t seed) {
    std::shared_ptr<const Case> other;
    try {
      other = std::make_shared<Case>(fitter_.fit(
          {Problem(now().problem().op(), now().problem().dtype().name, shape, settings), inputs, seed, now().saved()}));
    } catch (const InputError&) {
      return false;
    }
    if (other->id() == now().id()) return true;
    if (other->elements() > now().elements() || !tried_.insert(other->id()).second || budget_-- <= 0) return false;
    for (Result& found : interrogator_.judge(kernel_, *other)) {
      if (found.output != result.output || found.verdict != result.verdict || symptom_of(found) != symptom_of(result))
        continue;
      best = other;
      result = std::move(found);
      result.subject = best.get();
      return true;
    }
    return false;
  }

  const KernelInfo& kernel_;
  Interrogator& interrogator_;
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

std::pair<std::shared_ptr<const Case>, Result> shrink(const Result& failure, const KernelInfo& kernel,
                                                      Interrogator& interrogator) {
  Shrinker shrinker(failure, kernel, interrogator);
  shrinker.run();
  return {shrinker.best, shrinker.result};
}

}  // namespace normcheck
