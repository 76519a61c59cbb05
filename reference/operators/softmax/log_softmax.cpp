// log_softmax and log_softmax_backward.
#include "reference/description/tap.h"
#include "reference/operators/norm/description.h"
#include "reference/operators/softmax/bound.h"
#include "reference/operators/softmax/formula.h"
#include "reference/operators/softmax/operators.h"

namespace normcheck {
namespace {

template <class S>
class LogSoftmax : public Reference {
 public:
  LogSoftmax(const Problem& /*problem*/, const Contract& contract, Inputs& inputs)
      : contract_(contract), inputs_(inputs) {}

  void row(int64_t index, const Sink& sink) override {
    const Array x = view(inputs_.read("x", index));
    sink("y", bound_log_softmax(to_double(tapped<S>(inputs_, Step::logp, index, log_softmax<S>(as<S>(x)), x)), x,
                                contract_, index)
                  .expected());
  }

 private:
  Contract contract_;
  Inputs& inputs_;
};

template <class S>
class LogSoftmaxBackward : public Reference {
 public:
  LogSoftmaxBackward(const Problem& problem, const Contract& contract, Inputs& inputs)
      : problem_(problem), contract_(contract), inputs_(inputs), recomputes_(problem.flag("recompute")) {}

  void row(int64_t index, const Sink& sink) override {
    const Array source = view(inputs_.read(recomputes_ ? "x" : "y", index));
    const Row<S> logp =
        recomputes_ ? tapped<S>(inputs_, Step::logp, index, log_softmax_limit<S>(source), source) : as<S>(source);
    Bounded bounded =
        recomputes_ ? bound_log_softmax(as<double>(logp), source, contract_, index) : Bounded::exactly(source);
    if (source.hasNaN()) bounded.status = BoundStatus::tainted;
    if (recomputes_ && contract_.logp_rounded.value_or(false)) bounded.may_round(problem_.dtype().grid());

    const Bounded dy = Bounded::incoming(view(inputs_.read("dy", index)));
    Bounded dx = bound_log_softmax_gradient(to_double(log_softmax_gradient<S>(logp, as<S>(dy.value))), bounded, dy,
                                            contract_, index);
    if (recomputes_) add_gradient_of_maximum(dx, source, contract_, index);
    sink("dx", dx.expected());
  }

 private:
  const Problem& problem_;
  Contract contract_;
  Inputs& inputs_;
  bool recomputes_;
};

Tensors log_softmax_tensors(const Problem& problem) {
  return {Tensor::matrix("x", problem.dtype(), problem).input().main(),
          Tensor::matrix("y", problem.dtype(), problem).output().main().in_place_of("x")};
}

Tensors log_softmax_backward_tensors(const Problem& problem) {
  const Tensor source = Tensor::matrix("x", problem.dtype(), problem).input().main();
  const Tensor saved =
      Tensor::matrix("y", problem.dtype(), problem).main().saved().input([](Draw& draw, std::span<double> y) {
        draw.family(y);
        std::ranges::copy(span_of(log_softmax<double>(view(y))), y.begin());
      });
  const bool recomputes = problem.flag("recompute");
  return {recomputes ? source : saved,
          Tensor::matrix("dy", problem.dtype(), problem).input(fill_dy(problem, recomputes ? "x" : "y")).gradient("y"),
          Tensor::matrix("dx", problem.dtype(), problem).output().main().gradient("x").in_place_of("dy")};
}

}  // namespace

Operator log_softmax_operator() {
  return {.name = "log_softmax",
          .dtypes = kFloatTypes,
          .tensors = log_softmax_tensors,
          .reference = References::of<LogSoftmax>(),
          .tightenings = softmax_tightenings,
          .by_position = {"x"},
          .takes_masks = true,
          .usual_sizes = kUsualLogits};
}

Operator log_softmax_backward_operator() {
  return {.name = "log_softmax_backward",
          .forward = "log_softmax",
          .dtypes = kFloatTypes,
          .options = {Option::flag("recompute", false).needs("recompute"), dy_option()},
          .tensors = log_softmax_backward_tensors,
          .reference = References::of<LogSoftmaxBackward>(),
          .tightenings = softmax_tightenings,
          .recomputing = "recompute=true",
          .autograd_contract = "logp_rounded=true",
          .takes_masks = true,
          .usual_sizes = kUsualLogits};
}

}  // namespace normcheck
