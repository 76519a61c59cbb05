// The table of the ggml back end.
#include "ggml/graph.h"

namespace impls::ggml {
namespace {

std::vector<Entry> kernels() {
  // Two passes. A row is summed in f64, after a tree over at most 16 lanes, and the sum is then rounded to f32.
  const std::string summed_in_f64 = "depth=5,welford=false,shifted=false";
  const std::string affine = kAnyLayout + "no_gamma,no_beta,beta,residual";
  return {
      {"layer_norm", prepare<norm>, summed_in_f64, affine},
      {"rms_norm", prepare<norm>, summed_in_f64, affine},
      {"rms_norm_backward", prepare<rms_norm_backward>, summed_in_f64, kAnyLayout + "no_gamma,recompute"},
      {"cross_entropy", prepare<cross_entropy>, "", kAnyLayout + "label_smoothing"},
      {"cross_entropy_backward", prepare<cross_entropy>, "", "misaligned,label_smoothing"},  // it aborts on a stride
      {"quantize", prepare<mxfp4>, "", kAnyLayout + "scaling,e2m1,e2m1x2"},
      {"dequantize", prepare<mxfp4>, "", kAnyLayout + "scaling,e2m1,e2m1x2"},
      {"norm_linear", prepare<norm>, "", "misaligned,no_gamma,no_beta,no_bias,rms_norm"},
      {"softmax", prepare<softmax>, "", "misaligned,scale,mask"},  // these two abort on a stride
      {"softmax_backward", prepare<softmax>, "", "misaligned,scale,mask,causal"},
      {"group_norm", prepare<group_norm>, summed_in_f64, "misaligned,no_gamma,no_beta,instance,silu"},
      {.op = "l2_norm",
       .prepare = prepare<l2_norm>,
       .contract = summed_in_f64,
       .supports = kAnyLayout,
       .options = "eps_as=floor"},
      {"glu", prepare<glu>, "", kAnyLayout + "activation"},
      {"glu_backward", prepare<glu_backward>, "", kAnyLayout},
  };
}

// conda's build has no AVX, so its times would say little about ggml.
const char* why_untimed() {
#ifdef __x86_64__
  if (ggml_cpu_has_avx() == 0) return "built without AVX";
#endif
  return nullptr;
}

}  // namespace
}  // namespace impls::ggml

const nc_library* normcheck_library() {
  static const impls::Library library("ggml", ggml_version(), impls::ggml::kernels(), NC_CPU, nullptr, "",
                                      impls::ggml::why_untimed());
  return library.table();
}
