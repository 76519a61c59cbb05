// Softmax and the gated linear units, with their gradients.
#include "ggml/graph.h"

namespace impls::ggml {
namespace {

class Softmax : public Graph {
 public:
  explicit Softmax(const Call& call) : Graph(call) {
    constexpr float kNoAlibi = 0;
    const auto scale = static_cast<float>(call.number("scale"));
    if (call["dy"]) {
      into(call["dx"], ggml_soft_max_ext_back(context(), input(call["dy"]), input(call["y"]), scale, kNoAlibi));
    } else {
      ggml_tensor* mask = call["mask"] ? input(call["mask"]) : nullptr;
      into(call["y"], ggml_soft_max_ext(context(), input(call["x"]), mask, scale, kNoAlibi));
    }
  }
};

class Glu : public Graph {
 public:
  explicit Glu(const Call& call) : Graph(call, call.dtype == Type::f16 ? Type::f16 : Type::f32) {
    const std::string_view activation = call.text("activation");
    const ggml_glu_op kind = activation == "silu"   ? GGML_GLU_OP_SWIGLU
                             : activation == "gelu" ? GGML_GLU_OP_GEGLU_ERF
                                                    : GGML_GLU_OP_GEGLU;
    into(call["y"], ggml_glu_split(context(), input(call["gate"]), input(call["up"]), kind));
  }
};

// The nodes that ggml's own differentiation gives for SwiGLU, with one for silu(gate) dy. It has none for GeGLU.
class GluGradient : public Graph {
 public:
  explicit GluGradient(const Call& call) : Graph(call, call.dtype == Type::f16 ? Type::f16 : Type::f32) {
    ggml_tensor* gate = input(call["gate"]);
    ggml_tensor* dy = input(call["dy"]);
    ggml_tensor* dsilu = into(call["dup"], ggml_mul(context(), dy, input(call["up"])));
    // The gradient comes first, whatever ggml.h says.
    into(call["dgate"], ggml_silu_back(context(), dsilu, gate));
    into(call["dup"], ggml_swiglu_split(context(), gate, dy));
  }
};

}  // namespace

std::unique_ptr<Kernel> softmax(const Call& call) { return make<Softmax>(call); }
std::unique_ptr<Kernel> glu(const Call& call) { return make<Glu>(call); }
std::unique_ptr<Kernel> glu_backward(const Call& call) { return make<GluGradient>(call); }

}  // namespace impls::ggml
