#pragma once

#include "common/library.h"

namespace impls::cuda {

std::unique_ptr<Kernel> norm(const Call& call);  // quantized_layer_norm too
std::unique_ptr<Kernel> norm_backward(const Call& call);
std::unique_ptr<Kernel> quantize(const Call& call);
std::unique_ptr<Kernel> dequantize(const Call& call);
std::unique_ptr<Kernel> log_softmax(const Call& call);    // and its backward pass, if the call has dy
std::unique_ptr<Kernel> cross_entropy(const Call& call);  // likewise, if it has dloss
// These take both passes too.
std::unique_ptr<Kernel> softmax(const Call& call);
std::unique_ptr<Kernel> gated_rms_norm(const Call& call);
std::unique_ptr<Kernel> glu(const Call& call);

// The table, for a GPU or for the emulator.
std::vector<Entry> kernels();

}  // namespace impls::cuda
