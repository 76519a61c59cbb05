// One primitive serves LayerNorm, RMSNorm and their 8-bit forms. It saves the variance, where we speak of rstd.
#include "onednn/primitive.h"

namespace impls::onednn {
namespace {

using Flags = dnnl::normalization_flags;
using NormForward = dnnl::layer_normalization_forward;
using NormBackward = dnnl::layer_normalization_backward;

class NormPrimitive : public Primitive {
 protected:
  explicit NormPrimitive(const Call& call)
      : Primitive(call),
        x_(call["x"]),
        rstd_(call["rstd"]),
        weight_type_(call["x_scale"] ? Type::f32 : call.type("weight_type")),
        eps_(static_cast<float>(call.number("eps"))),
        variance_(call.rows + 1) {
    if (call.flag("gamma")) flags_ |= Flags::use_scale;
    if (call["beta"] || call["dbeta"]) flags_ |= Flags::use_shift;
#if ONEDNN_AT_LEAST(3, 9)
    if (!call.centred()) flags_ |= Flags::rms_norm;
#else
    if (!call.centred()) throw Unsupported("this version has no RMSNorm");
#endif
#if !ONEDNN_AT_LEAST(3, 3)
    if (weight_type_ != Type::f32) throw Unsupported("this version takes gamma and beta in f32 only");
#endif
    bind(DNNL_ARG_SRC, matrix(x_), x_.data);
    bind(DNNL_ARG_SCALE, weights(), call["gamma"].data);
    if (!rstd_) return;
    bind(DNNL_ARG_MEAN, vector(call.rows), call["mean"].data);
    bind(DNNL_ARG_VARIANCE, vector(call.rows), variance_.data());
  }

  [[nodiscard]] dnnl::memory::desc weights() const { return vector(x_.cols, weight_type_); }

  [[nodiscard]] NormForward::primitive_desc forward(const View& y) const {
    const auto kind = rstd_ ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference;
#if ONEDNN_AT_LEAST(3, 3)
    return {engine_, kind, matrix(x_), matrix(y), vector(x_.rows), data_type(weight_type_), eps_, flags_, attributes_};
#elif ONEDNN_AT_LEAST(3, 0)
    return {engine_, kind, matrix(x_), matrix(y), vector(x_.rows), eps_, flags_, attributes_};
#else
    if (y.type != x_.type || y.stride != x_.stride) throw Unsupported("this version lays out x and y alike");
    return {{kind, matrix(x_), vector(x_.rows), eps_, flags_}, attributes_, engine_};
#endif
  }

  View x_;
  View rstd_;
  Type weight_type_;
  float eps_;
  Flags flags_ = Flags::none;
  std::vector<float> variance_;
};

class Norm : public NormPrimitive {
 public:
  explicit Norm(const Call& call) : NormPrimitive(call) {
    const View y = call["y"];
    // The norm of codes is that of their values, if eps is counted in codes too.
    if (const View x_scale = call["x_scale"]) eps_ = eps_ / x_scale.get() / x_scale.get();
    if (call.number("y_zero") != 0) throw Unsupported("oneDNN's norm takes no zero point for y");
    if (const View scale = call["y_scale"] ? call["y_scale"] : call["scale"]) scale_result(scale, true);
    bind(DNNL_ARG_SHIFT, weights(), call["beta"].data);
    bind(DNNL_ARG_DST, matrix(y), y.data);
    create([&] { return forward(y); });
  }

  void run() override {
    Primitive::run();
    for (int64_t row = 0; row < rstd_.rows; ++row) *rstd_.row<float>(row) = rstd_of(variance_[row], eps_);
  }
};

class NormGradient : public NormPrimitive {
 public:
  explicit NormGradient(const Call& call) : NormPrimitive(call) {
    const View dy = call["dy"];
    const View dx = call["dx"];
    bind(DNNL_ARG_DIFF_DST, matrix(dy), dy.data);
    bind(DNNL_ARG_DIFF_SRC, matrix(dx), dx.data);
    bind(DNNL_ARG_DIFF_SCALE, weights(), call["dgamma"].data);
    bind(DNNL_ARG_DIFF_SHIFT, weights(), call["dbeta"].data);
    bind(DNNL_ARG_SHIFT, weights(), call["dbeta"].data);  // never read, but older versions count it among the inputs
    const auto kind = call["dgamma"] || call["dbeta"] ? dnnl::prop_kind::backward : dnnl::prop_kind::backward_data;
    create([&]() -> NormBackward::primitive_desc {
#if ONEDNN_AT_LEAST(3, 3)
      const auto type = data_type(weight_type_);
      return {engine_, kind, matrix(dx), matrix(dy), matrix(x_), vector(x_.rows),
              type,    type, eps_,       flags_,     forward(dy)};
#elif ONEDNN_AT_LEAST(3, 0)
      return {engine_, kind, matrix(dx), matrix(dy), matrix(x_), vector(x_.rows), eps_, flags_, forward(dy)};
#else
      if (dx.stride != dy.stride) throw Unsupported("this version lays out dy and dx alike");
      return {{kind, matrix(dy), matrix(x_), vector(x_.rows), eps_, flags_}, engine_, forward(dy)};
#endif
    });
  }

  void run() override {
    for (int64_t row = 0; row < rstd_.rows; ++row) variance_[row] = variance_of(*rstd_.row<float>(row), eps_);
    Primitive::run();
  }
};

}  // namespace

std::unique_ptr<Kernel> norm(const Call& call) { return make<Norm>(call); }
std::unique_ptr<Kernel> norm_backward(const Call& call) { return make<NormGradient>(call); }

}  // namespace impls::onednn
