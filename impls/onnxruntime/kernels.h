#pragma once

#include "onnxruntime/session.h"

namespace impls::ort {

inline std::map<std::string_view, Attribute> epsilon(const Call& call) {
  return {{"epsilon", static_cast<float>(call.number("eps"))}};
}

// The node that does what a call asks.
Node layer_normalization(const Call& call);
Node rms_normalization(const Call& call);
Node skip_normalization(const Call& call);
Node group_normalization(const Call& call);
Node batch_normalization(const Call& call);
Node lp_normalization(const Call& call);
Node softmax(const Call& call);
Node log_softmax(const Call& call);
Node softmax_cross_entropy_loss(const Call& call);

template <Node (*kNode)(const Call&)>
std::unique_ptr<Kernel> run_node(const Call& call) {
  return std::make_unique<BoundSession>(kNode(call), call.threads);
}

std::unique_ptr<Kernel> glu(const Call& call);
std::unique_ptr<Kernel> qk_norm_rope(const Call& call);

// Each serves both quantize and dequantize.
nc_status prepare_linear(const nc_call* call, void** state);
nc_status prepare_cast(const nc_call* call, void** state);

}  // namespace impls::ort
