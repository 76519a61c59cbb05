// Both softmaxes, the gated linear units, the casts, and the norm followed by a matrix product.
#include "onednn/primitive.h"

namespace impls::onednn {
namespace {

class Softmax : public Primitive {
 public:
  Softmax(const Call& call, bool log) : Primitive(call) {
    const bool backward(call["dy"]);
    const View from = call[backward ? "dy" : "x"];
    const View to = call[backward ? "dx" : "y"];
    const View y = call["y"];
    const auto kind = backward ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference;
    bind(backward ? DNNL_ARG_DIFF_DST : DNNL_ARG_SRC, matrix(from), from.data);
    bind(DNNL_ARG_DST, matrix(y), y.data);
    if (backward) bind(DNNL_ARG_DIFF_SRC, matrix(to), to.data);
    const auto how = log ? dnnl::algorithm::softmax_log : dnnl::algorithm::softmax_accurate;
    create([&]() -> dnnl::primitive_desc {
#if ONEDNN_AT_LEAST(3, 0)
      dnnl::softmax_forward::primitive_desc forward(engine_, kind, how, matrix(from), matrix(y), 1);
      if (!backward) return forward;
      return dnnl::softmax_backward::primitive_desc(engine_, how, matrix(to), matrix(from), matrix(y), 1, forward);
#else
      if (from.stride != to.stride) throw Unsupported("this version lays out input and output alike");
      dnnl::softmax_v2_forward::primitive_desc forward({kind, how, matrix(from), matrix(y), 1}, engine_);
      if (!backward) return forward;
      return dnnl::softmax_v2_backward::primitive_desc({how, matrix(to), matrix(from), matrix(y), 1}, engine_, forward);
#endif
    });
  }
};

// An activation, with the product fused behind it if the call has `up`.
class Glu : public Primitive {
 public:
  explicit Glu(const Call& call) : Primitive(call) {
    const View gate = call["gate"];
    const View y = call["y"];
    if (y.type != gate.type) throw Unsupported("its result has the type of its inputs");
    const std::string_view activation = call.text("activation");
    const auto how = activation == "silu"   ? dnnl::algorithm::eltwise_swish
                     : activation == "gelu" ? dnnl::algorithm::eltwise_gelu_erf
                                            : dnnl::algorithm::eltwise_gelu_tanh;
    if (const View up = call["up"]; up.cols > 0) {
      dnnl::post_ops product;
      product.append_binary(dnnl::algorithm::binary_mul, matrix(up));
      attributes_.set_post_ops(product);
      bind(DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, matrix(up), up.data);
    }
    bind(DNNL_ARG_SRC, matrix(gate), gate.data);
    bind(DNNL_ARG_DST, matrix(y), y.data);
    create([&]() -> dnnl::eltwise_forward::primitive_desc {
      constexpr auto kKind = dnnl::prop_kind::forward_inference;
#if ONEDNN_AT_LEAST(3, 0)
      return {engine_, kKind, how, matrix(gate), matrix(y), 1.0F, 0.0F, attributes_};
#else
      return {{kKind, how, matrix(gate), 1.0F, 0.0F}, attributes_, engine_};
#endif
    });
  }
};

// oneDNN has only its reference code for the fused form, which is a hundred times as slow as this.
class GluInSteps : public Primitive {
 public:
  explicit GluInSteps(const Call& call) : Primitive(call), activation_(call.with("up", {})) {
    const View up = call["up"];
    const View y = call["y"];
    bind(DNNL_ARG_SRC_0, matrix(y), y.data);
    bind(DNNL_ARG_SRC_1, matrix(up), up.data);
    bind(DNNL_ARG_DST, matrix(y), y.data);
    create([&]() -> dnnl::binary::primitive_desc {
#if ONEDNN_AT_LEAST(3, 0)
      return {engine_, dnnl::algorithm::binary_mul, matrix(y), matrix(up), matrix(y)};
#else
      return {{dnnl::algorithm::binary_mul, matrix(y), matrix(up), matrix(y)}, engine_};
#endif
    });
  }

  void run() override {
    activation_.run();
    Primitive::run();
  }

 private:
  Glu activation_;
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

std::unique_ptr<Kernel> softmax(const Call& call) { return std::make_unique<Softmax>(call, false); }
std::unique_ptr<Kernel> log_softmax(const Call& call) { return std::make_unique<Softmax>(call, true); }
std::unique_ptr<Kernel> glu(const Call& call) { return make<Glu>(call); }
std::unique_ptr<Kernel> glu_in_steps(const Call& call) { return make<GluInSteps>(call); }
std::unique_ptr<Kernel> reorder(const Call& call) { return make<Reorder>(call); }
std::unique_ptr<Kernel> norm_linear(const Call& call) { return make<NormThenProduct>(call); }

}  // namespace impls::onednn
