// All that a new operator takes: y[b, c, l] = x[b, c, l] gain[c], and total[b, c] is the sum of y over l.
#include "reference/description/operator.h"
#include "reference/operators/by_hand/bounded.h"

namespace normcheck {
namespace {

template <class S>
class ChannelScale : public Reference {
 public:
  ChannelScale(const Problem& problem, const Contract& contract, Inputs& inputs)
      : length_(problem.size("length").value()), sum_error_(row_sum_error(contract, length_)), inputs_(inputs) {}

  void row(int64_t index, const Sink& sink) override {
    const Array x = view(inputs_.read("x", index));
    const Array gain = view(inputs_.read("gain", 0));
    Bounded y = Bounded::exactly(x);
    Bounded total = Bounded::exactly(gain);
    for (Eigen::Index channel = 0; channel < gain.size(); ++channel) {
      const Row<S> terms = as<S>(Array(x.segment(channel * length_, length_))) * S(gain[channel]);
      y.value.segment(channel * length_, length_) = as<double>(terms);
      total.value[channel] = static_cast<double>(terms.sum());
      total.error[channel] = (sum_error_ + u) * as<double>(terms).abs().sum();
    }
    y.error = u * y.value.abs();
    sink("y", y.expected());
    sink("total", total.expected());
  }

 private:
  int64_t length_;
  double sum_error_;
  Inputs& inputs_;
};

Tensors tensors(const Problem& problem) {
  const Format& dtype = problem.dtype();
  return {Tensor::along("x", dtype, problem, {"batch", "channels", "length"}).input().main(),
          Tensor::along("gain", dtype, problem, {"channels"}).input(fill_normal(1, 0.5)),
          Tensor::along("y", dtype, problem, {"batch", "channels", "length"}).output().main(),
          Tensor::along("total", dtype, problem, {"batch", "channels"}).output()};
}

const Operator& kAdded = add_operator({.name = "channel_scale",
                                       .dtypes = {"f32"},
                                       .dimensions = {{"batch", 0}, {"channels", 2, 2}, {"length"}},
                                       .tensors = tensors,
                                       .reference = References::of<ChannelScale>(),
                                       .by_position = {"x", "gain"}});

}  // namespace
}  // namespace normcheck
