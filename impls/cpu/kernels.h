#pragma once

#include "common/library.h"

// The context of each of these is the Routines to run on.
namespace impls::cpu {

std::unique_ptr<Kernel> norm(const Call& call);  // LayerNorm, RMSNorm and l2_norm
std::unique_ptr<Kernel> norm_backward(const Call& call);

std::unique_ptr<Kernel> quantized_layer_norm(const Call& call);
std::unique_ptr<Kernel> quantized_layer_norm_with_float_sums(const Call& call);

std::unique_ptr<Kernel> quantize(const Call& call);
std::unique_ptr<Kernel> dequantize(const Call& call);

std::unique_ptr<Kernel> log_softmax(const Call& call);
std::unique_ptr<Kernel> log_softmax_backward(const Call& call);
std::unique_ptr<Kernel> cross_entropy(const Call& call);  // and its backward pass, if the call has dlogits

std::unique_ptr<Kernel> fused_norm_linear(const Call& call);  // likewise, if it has dy
std::unique_ptr<Kernel> sequential_norm_linear(const Call& call);

// Those of layers/. Each is the backward pass if the call has the gradient of its output.
std::unique_ptr<Kernel> softmax(const Call& call);
std::unique_ptr<Kernel> glu(const Call& call);
std::unique_ptr<Kernel> gated_rms_norm(const Call& call);
std::unique_ptr<Kernel> modulated_norm(const Call& call);
std::unique_ptr<Kernel> qk_norm_rope(const Call& call);
std::unique_ptr<Kernel> channel_norm(const Call& call);  // GroupNorm and BatchNorm

}  // namespace impls::cpu
