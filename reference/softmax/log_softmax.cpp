// log_softmax and log_softmax_backward.
#include "reference/norm/description.h"
#include "reference/operator/tap.h"
#include "reference/softmax/bound.h"
#include "reference/softmax/formula.h"
#include "reference/softmax/operators.h"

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
        recomputes_ ? tapped<S>(inputs_, Step::logp, index, log_softmax<S>(as<S>(source)), source) : as<S>(source);
    Bounded bounded =
        recomputes_ ? bound_log_softmax(as<double>(logp), source, contract_, index) : Bounded::exactly(source);
    if (source.hasNaN()) bounded.standing = Standing::tainted;
    if (recomputes_ && contract_.logp_rounded.value_or(false)) bounded.may_round(problem_.dtype().grid());

    const Bounded dy = Bounded::exactly(view(inputs_.read("dy", index)));
    Array dx = to_double(log_softmax_gradient<S>(logp, as<S>(dy.value)));
    sink("dx", bound_log_softmax_gradient(std::move(dx), bounded, dy, contract_, index).expected());
  }

 private:
  const Problem& problem_;
  Contract contract_;
  Inputs& inputs_;
  bool recomputes_;
};

Tensors log_softmax_tensors(const Problem& problem) {
  return {Tensor::matrix("x", problem.dtype(), problem).input(),
          Tensor::matrix("y", problem.dtype(), problem).output().in_place_of("x")};
}

Tensors log_softmax_backward_tensors(const Problem& problem) {
  const Tensor source = Tensor::matrix("x", problem.dtype(), problem).input();
  const Tensor saved = Tensor::matrix("y", problem.dtype(), problem).input([](Draw& draw, std::span<double> y) {
    draw.family(y);
    std::ranges::copy(span_of(log_softmax<double>(view(y))), y.begin());
  });
  const bool recomputes = problem.flag("recompute");
  return {recomputes ? source : saved,
          Tensor::matrix("dy", problem.dtype(), problem).input(fill_dy(problem, recomputes ? "x" : "y")),
          Tensor::matrix("dx", problem.dtype(), problem).output().in_place_of("dy")};
}

}  // namespace

Operator log_softmax_operator() {
  return {.name = "log_softmax",
          .dtypes = kFloatTypes,
          .tensors = log_softmax_tensors,
          .reference = References::of<LogSoftmax>()};
}

Operator log_softmax_backward_operator() {
  return {.name = "log_softmax_backward",
          .dtypes = kFloatTypes,
          .options = {Option::flag("recompute", false).needs("recompute"), dy_option()},
          .tensors = log_softmax_backward_tensors,
          .reference = References::of<LogSoftmaxBackward>()};
}

}  // namespace normcheck
