// GroupNorm and BatchNorm, forward and backward. oneDNN saves the variance, where we speak of rstd.
#include "onednn/primitive.h"

namespace impls::onednn {
namespace {

// These primitives take weights and give their gradients in f32 only.
class WeightsInF32 {
 public:
  explicit WeightsInF32(const View& view) : view_(view), copy_(view.type == Type::f32 ? 0 : view.cols) {}

  void* data() { return copy_.empty() ? view_.data : copy_.data(); }
  void load() {
    for (int64_t i = 0; i < std::ssize(copy_); ++i) copy_[i] = view_.get(0, i);
  }
  void store() const {
    for (int64_t i = 0; i < std::ssize(copy_); ++i) view_.set(0, i, copy_[i]);
  }

 private:
  View view_;
  std::vector<float> copy_;
};

class ChannelNorm : public Primitive {
 public:
  void run() override {
    gamma_.load();
    beta_.load();
    for (int64_t i = 0; dy_ && i < rstd_count(); ++i) variance_[i] = variance_of(rstd_.row<float>(0)[i], eps_);
    Primitive::run();
    for (int64_t i = 0; !dy_ && i < rstd_count(); ++i) rstd_.row<float>(0)[i] = rstd_of(variance_[i], eps_);
    dgamma_.store();
    dbeta_.store();
  }

 protected:
  explicit ChannelNorm(const Call& call)
      : Primitive(call),
        sizes_(call.shape.begin(), call.shape.end()),
        channels_last_(call.flag("channels_last")),
        eps_(static_cast<float>(call.number("eps"))),
        dy_(call["dy"]),
        rstd_(call["rstd"]),
        x_(tensor(call["x"])),
        result_(tensor(call[dy_ ? "dx" : "y"])),
        backward_kind_(call["dgamma"] || call["dbeta"] ? dnnl::prop_kind::backward : dnnl::prop_kind::backward_data),
        gamma_(call["gamma"]),
        beta_(call["beta"]),
        dgamma_(call["dgamma"]),
        dbeta_(call["dbeta"]) {
    if (call["gamma"]) flags_ |= dnnl::normalization_flags::use_scale;
    if (call["beta"]) flags_ |= dnnl::normalization_flags::use_shift;
    bind(DNNL_ARG_SRC, x_, call["x"].data);
    bind(DNNL_ARG_SCALE, per_channel(), gamma_.data());
    bind(DNNL_ARG_SHIFT, per_channel(), beta_.data());
    bind(DNNL_ARG_DIFF_SCALE, per_channel(), dgamma_.data());
    bind(DNNL_ARG_DIFF_SHIFT, per_channel(), dbeta_.data());
    bind(dy_ ? DNNL_ARG_DIFF_SRC : DNNL_ARG_DST, result_, call[dy_ ? "dx" : "y"].data);
    if (dy_) bind(DNNL_ARG_DIFF_DST, tensor(dy_), dy_.data);
  }

  [[nodiscard]] dnnl::memory::desc tensor(const View& view) const {
    using Tag = dnnl::memory::format_tag;
    return {sizes_, data_type(view.type), channels_last_ ? Tag::nwc : Tag::ncw};
  }
  [[nodiscard]] dnnl::memory::desc per_channel() const { return vector(sizes_[1]); }
  [[nodiscard]] int64_t rstd_count() const { return rstd_.rows * rstd_.cols; }

  dnnl::memory::dims sizes_;  // batch, channels, positions
  bool channels_last_;
  float eps_;
  View dy_;
  View rstd_;
  dnnl::memory::desc x_;
  dnnl::memory::desc result_;
  dnnl::prop_kind backward_kind_;
  dnnl::normalization_flags flags_ = dnnl::normalization_flags::none;
  std::vector<float> variance_;

 private:
  WeightsInF32 gamma_;
  WeightsInF32 beta_;
  WeightsInF32 dgamma_;
  WeightsInF32 dbeta_;
};

#if ONEDNN_AT_LEAST(3, 3)
class GroupNorm : public ChannelNorm {
 public:
  explicit GroupNorm(const Call& call) : ChannelNorm(call) {
    const int64_t groups = call.flag("instance") ? sizes_[1] : static_cast<int64_t>(call.number("groups"));
    const dnnl::memory::desc statistics({sizes_[0], groups}, data_type(Type::f32), dnnl::memory::format_tag::ab);
    variance_.resize(rstd_count());
    bind(DNNL_ARG_MEAN, statistics, call["mean"].data);
    bind(DNNL_ARG_VARIANCE, statistics, variance_.data());
    if (call.flag("silu")) {
      dnnl::post_ops silu;
      silu.append_eltwise(dnnl::algorithm::eltwise_swish, 1, 0);
      attributes_.set_post_ops(silu);
    }
    const auto kind = rstd_ ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference;
    create([&]() -> dnnl::primitive_desc {
      dnnl::group_normalization_forward::primitive_desc forward(engine_, kind, x_, result_, groups, eps_, flags_,
                                                                attributes_);
      if (!dy_) return forward;
      return dnnl::group_normalization_backward::primitive_desc(engine_, backward_kind_, result_, tensor(dy_), x_,
                                                                groups, eps_, flags_, forward);
    });
  }
};
#else
struct GroupNorm : ChannelNorm {
  explicit GroupNorm(const Call& call) : ChannelNorm(call) { throw Unsupported("this version has no GroupNorm"); }
};
#endif

// The running statistics are left to the framework, so they are updated here.
class BatchNorm : public ChannelNorm {
 public:
  explicit BatchNorm(const Call& call)
      : ChannelNorm(call),
        momentum_(call.number("momentum")),
        unbiased_(call.flag("unbiased")),
        own_mean_(sizes_[1]),
        mean_(call["mean"] ? call["mean"].row<float>(0) : own_mean_.data()),
        running_{call["running_mean"], call["running_var"]},
        updated_{call["running_mean_out"], call["running_var_out"]} {
    const bool training = call.flag("training");
    variance_.resize(sizes_[1]);
    bind(DNNL_ARG_MEAN, per_channel(), training ? mean_ : running_[0].data);
    bind(DNNL_ARG_VARIANCE, per_channel(), training ? variance_.data() : running_[1].data);
    if (!training) flags_ |= dnnl::normalization_flags::use_global_stats;
    const auto kind = training || dy_ ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference;
    create([&]() -> dnnl::primitive_desc {
      using Forward = dnnl::batch_normalization_forward::primitive_desc;
      using Backward = dnnl::batch_normalization_backward::primitive_desc;
#if ONEDNN_AT_LEAST(3, 0)
      Forward forward(engine_, kind, x_, result_, eps_, flags_);
      if (!dy_) return forward;
      return Backward(engine_, backward_kind_, result_, tensor(dy_), x_, eps_, flags_, forward);
#else
      Forward forward({kind, x_, eps_, flags_}, engine_);
      if (!dy_) return forward;
      return Backward({backward_kind_, result_, x_, eps_, flags_}, engine_, forward);
#endif
    });
  }

  void run() override {
    ChannelNorm::run();
    const auto count = static_cast<double>(sizes_[0] * sizes_[2]);
    update(0, mean_, 1);
    update(1, variance_.data(), unbiased_ ? count / std::max(count - 1, 1.0) : 1);
  }

 private:
  void update(size_t which, const float* of_batch, double factor) const {
    const auto* before = running_[which].row<float>(0);
    auto* after = updated_[which].row<float>(0);
    for (int64_t i = 0; i < updated_[which].cols; ++i)
      after[i] = static_cast<float>((1 - momentum_) * before[i] + momentum_ * factor * of_batch[i]);
  }

  double momentum_;
  bool unbiased_;
  std::vector<float> own_mean_;
  float* mean_;
  std::array<View, 2> running_;  // the mean and the variance
  std::array<View, 2> updated_;
};

}  // namespace

std::unique_ptr<Kernel> group_norm(const Call& call) { return make<GroupNorm>(call); }
std::unique_ptr<Kernel> batch_norm(const Call& call) { return make<BatchNorm>(call); }

}  // namespace impls::onednn
