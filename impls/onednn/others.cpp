// log_softmax, the casts, and the norm followed by a matrix product.
#include "onednn/primitive.h"

namespace impls::onednn {
namespace {

class LogSoftmax : public Primitive {
 public:
  explicit LogSoftmax(const Call& call) : Primitive(call) {
    const bool backward(call["dy"]);
    const View from = call[backward ? "dy" : "x"];
    const View to = call[backward ? "dx" : "y"];
    const View y = call["y"];
    const auto kind = backward ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference;
    bind(backward ? DNNL_ARG_DIFF_DST : DNNL_ARG_SRC, matrix(from), from.data);
    bind(DNNL_ARG_DST, matrix(y), y.data);
    if (backward) bind(DNNL_ARG_DIFF_SRC, matrix(to), to.data);
    create([&]() -> dnnl::primitive_desc {
#if ONEDNN_AT_LEAST(3, 0)
      constexpr auto kLog = dnnl::algorithm::softmax_log;
      dnnl::softmax_forward::primitive_desc forward(engine_, kind, kLog, matrix(from), matrix(y), 1);
      if (!backward) return forward;
      return dnnl::softmax_backward::primitive_desc(engine_, kLog, matrix(to), matrix(from), matrix(y), 1, forward);
#else
      if (from.stride != to.stride) throw Unsupported("this version lays out input and output alike");
      dnnl::logsoftmax_forward::primitive_desc forward({kind, matrix(y), 1}, engine_);
      if (!backward) return forward;
      return dnnl::logsoftmax_backward::primitive_desc({matrix(from), matrix(y), 1}, engine_, forward);
#endif
    });
  }
};

class Reorder : public Primitive {
 public:
  explicit Reorder(const Call& call) : Primitive(call) {
    const View x = call["x"];
    const View y = call["y"];
    const bool quantizes = bytes_of(y.type) == 1;
    if (quantizes && !is_integer(y.type) && call.flag("saturate")) throw Unsupported("its fp8 casts do not saturate");
    if (call.text("scaling") != "given") throw Unsupported("it is given one scale here");
    scale_result(call["scale"], quantizes);
    zero_ = static_cast<int32_t>(call.number(quantizes ? "y_zero" : "x_zero"));
    if (zero_ != 0) add_zero_point(quantizes ? DNNL_ARG_DST : DNNL_ARG_SRC);
    bind(DNNL_ARG_FROM, matrix(x), x.data);
    bind(DNNL_ARG_TO, matrix(y), y.data);
    create([&] { return dnnl::reorder::primitive_desc(engine_, matrix(x), engine_, matrix(y), attributes_); });
  }

 private:
  void add_zero_point(int argument) {
#if ONEDNN_AT_LEAST(3, 0)
    attributes_.set_zero_points_mask(argument, 0);
    bind(DNNL_ARG_ATTR_ZERO_POINTS | argument, {{1}, dnnl::memory::data_type::s32, dnnl::memory::format_tag::a},
         &zero_);
#else
    attributes_.set_zero_points(argument, 0, {zero_});
#endif
  }

  int32_t zero_ = 0;
};

class NormThenProduct : public Kernel {
 public:
  explicit NormThenProduct(const Call& call)
      : weight_(call["weight"]), bias_(call["bias"]), y_(call["y"]), h_(call.rows * call.cols + 1) {
    if (call.dtype != Type::f32) throw Unsupported("oneDNN's sgemm is f32 only");
    norm_ = norm(call.with("y", {h_.data(), Type::f32, call.rows, call.cols, call.cols}));
  }

  void run() override {
    if (y_.rows == 0) return;
    norm_->run();
    for (int64_t row = 0; bias_ && row < y_.rows; ++row) std::copy_n(bias_.row<float>(0), y_.cols, y_.row<float>(row));
    const dnnl::status status =
        dnnl::sgemm('N', 'T', y_.rows, y_.cols, weight_.cols, 1, h_.data(), weight_.cols, weight_.row<float>(0),
                    weight_.stride, bias_ ? 1 : 0, y_.row<float>(0), y_.stride);
    if (status != dnnl::status::success) throw std::runtime_error("oneDNN's sgemm failed");
  }

 private:
  View weight_;
  View bias_;
  View y_;
  std::vector<float> h_;
  std::unique_ptr<Kernel> norm_;
};

}  // namespace

std::unique_ptr<Kernel> log_softmax(const Call& call) { return make<LogSoftmax>(call); }
std::unique_ptr<Kernel> reorder(const Call& call) { return make<Reorder>(call); }
std::unique_ptr<Kernel> norm_linear(const Call& call) { return make<NormThenProduct>(call); }

}  // namespace impls::onednn
