// The table of the ONNX Runtime back end. Its tensors are dense, and it declares no contract, so it gets the default.
#include "onnxruntime/kernels.h"

namespace impls::ort {
namespace {

std::vector<Entry> kernels() {
  return {
      {"layer_norm", prepare<run_node<layer_normalization>>, "", "misaligned,no_beta,stats"},
      {"rms_norm", prepare<run_node<rms_normalization>>, "", "misaligned"},
      {"layer_norm", prepare<run_node<skip_normalization>>, "", "misaligned,no_beta,residual", "skip"},
      {"rms_norm", prepare<run_node<skip_normalization>>, "", "misaligned,residual", "skip"},
      {"quantize", prepare_linear, "", "misaligned,no_saturate,u8,zero_point"},
      {"dequantize", prepare_linear, "", "misaligned,scaling,per_group,group_size,u8,zero_point"},
      {"quantize", prepare_cast, "", "misaligned,no_saturate", "cast"},
      {"dequantize", prepare_cast, "", "misaligned", "cast"},
      {"log_softmax", prepare<run_node<log_softmax>>, "", "misaligned"},
      {"cross_entropy", prepare<run_node<softmax_cross_entropy_loss>>, "", "misaligned,reduction,weight,ignore_index"},
      {"softmax", prepare<run_node<softmax>>, "", "misaligned"},
      {"group_norm", prepare<run_node<group_normalization>>, "", "misaligned,instance"},
      {.op = "batch_norm",
       .prepare = prepare<run_node<batch_normalization>>,
       .supports = "misaligned,inference",
       .options = "unbiased=false"},
      {.op = "l2_norm", .prepare = prepare<run_node<lp_normalization>>, .supports = "misaligned", .options = "eps=0"},
      {"glu", prepare<glu>, "", "misaligned,activation"},
      {"qk_norm_rope", prepare<qk_norm_rope>, "", "misaligned,interleaved"},
  };
}

}  // namespace
}  // namespace impls::ort

const nc_library* normcheck_library() {
  static const impls::Library library("onnxruntime", Ort::GetVersionString(), impls::ort::kernels());
  return library.table();
}
