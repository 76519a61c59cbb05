// ggml's norms have no gamma, beta or statistics. As in a model, the other steps are nodes of their own.
#include "ggml/graph.h"

namespace impls::ggml {
namespace {

class Norm : public Graph {
 public:
  explicit Norm(const Call& call) : Graph(call) {
    const View y = call["y"];
    const View weight = call["weight"];
    const View h = weight ? scratch(call.rows, call.cols) : y;
    ggml_tensor* last = input(call["x"]);
    const auto apply = [&](auto operation, const char* operand, const View& result) {
      if (call[operand]) last = into(result, operation(context(), last, input(call[operand])));
    };

    apply(ggml_add, "residual", call["residual_out"]);
    last = into(h, (call.centred() ? ggml_norm : ggml_rms_norm)(context(), last, call.number("eps")));
    apply(ggml_mul, "gamma", h);
    apply(ggml_add, "beta", h);
    if (weight) last = into(y, ggml_mul_mat(context(), input(weight), last));
    apply(ggml_add, "bias", y);
  }
};

// The nodes that ggml's own differentiation gives for rms_norm(x) gamma.
class RmsNormGradient : public Graph {
 public:
  explicit RmsNormGradient(const Call& call) : Graph(call) {
    const auto eps = static_cast<float>(call.number("eps"));
    ggml_tensor* x = input(call["x"]);
    ggml_tensor* dy = input(call["dy"]);
    if (call["gamma"]) {
      const View rows = scratch(call.rows, call.cols);
      ggml_tensor* gamma = input(call["gamma"]);
      ggml_tensor* xhat = into(rows, ggml_rms_norm(context(), x, eps));
      into(call["dgamma"], ggml_repeat_back(context(), into(rows, ggml_mul(context(), xhat, dy)), gamma));
      dy = into(rows, ggml_mul(context(), dy, gamma));
    }
    // The gradient comes first, whatever ggml.h says.
    into(call["dx"], ggml_rms_norm_back(context(), dy, x, eps));
  }
};

class GroupNorm : public Graph {
 public:
  explicit GroupNorm(const Call& call) : Graph(call) {
    const View y = call["y"];
    const int64_t channels = call.shape[1];
    const auto groups = call.flag("instance") ? static_cast<int>(channels) : static_cast<int>(call.number("groups"));
    const auto weights = [&](const char* name) {
      return ggml_reshape_3d(context(), input(call[name]), 1, 1, channels);
    };

    ggml_tensor* last = ggml_reshape_4d(context(), input(call["x"]), call.shape[2], 1, channels, call.rows);
    last = into(y, ggml_group_norm(context(), last, groups, static_cast<float>(call.number("eps"))));
    if (call["gamma"]) last = into(y, ggml_mul(context(), last, weights("gamma")));
    if (call["beta"]) last = into(y, ggml_add(context(), last, weights("beta")));
    if (call.flag("silu")) into(y, ggml_silu(context(), last));
  }
};

class L2Norm : public Graph {
 public:
  explicit L2Norm(const Call& call) : Graph(call) {
    into(call["y"], ggml_l2_norm(context(), input(call["x"]), static_cast<float>(call.number("eps"))));
  }
};

}  // namespace

std::unique_ptr<Kernel> norm(const Call& call) { return make<Norm>(call); }
std::unique_ptr<Kernel> rms_norm_backward(const Call& call) { return make<RmsNormGradient>(call); }
std::unique_ptr<Kernel> group_norm(const Call& call) { return make<GroupNorm>(call); }
std::unique_ptr<Kernel> l2_norm(const Call& call) { return make<L2Norm>(call); }

}  // namespace impls::ggml
