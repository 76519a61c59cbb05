#pragma once

#include "onnxruntime/session.h"

namespace impls::ort {

// The node that does what a call asks.
Node layer_normalization(const Call& call);
Node rms_normalization(const Call& call);
Node skip_normalization(const Call& call);
Node log_softmax(const Call& call);
Node softmax_cross_entropy_loss(const Call& call);

template <Node (*kNode)(const Call&)>
std::unique_ptr<Kernel> run_node(const Call& call) {
  return std::make_unique<BoundSession>(kNode(call), call.threads);
}

// Each serves both quantize and dequantize.
nc_status prepare_linear(const nc_call* call, void** state);
nc_status prepare_cast(const nc_call* call, void** state);

}  // namespace impls::ort
