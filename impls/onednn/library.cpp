// The table of the oneDNN back end. oneDNN declares no contract, so it gets the default.
#include "onednn/primitive.h"

namespace impls::onednn {
namespace {

std::string version() {
  const dnnl_version_t& loaded = *dnnl_version();
  return std::to_string(loaded.major) + "." + std::to_string(loaded.minor) + "." + std::to_string(loaded.patch);
}

// The newest alone, since older kernels give way to it. ONEDNN_MAX_CPU_ISA may hold it below what the machine has.
const char* instruction_set() {
  const auto uses = [](dnnl_cpu_isa_t isa) { return (dnnl_get_effective_cpu_isa() & isa) == isa; };
  if (uses(dnnl_cpu_isa_avx512_core_bf16)) return "avx512_bf16";
  if (uses(dnnl_cpu_isa_avx512_core_vnni)) return "avx512_vnni";
  if (uses(dnnl_cpu_isa_avx512_core)) return "avx512f";
  if (uses(dnnl_cpu_isa_avx2)) return "avx2";
  if (uses(dnnl_cpu_isa_avx)) return "avx";
  return uses(dnnl_cpu_isa_sse41) ? "sse4_1" : nullptr;
}

std::vector<Entry> kernels() {
  const std::string affine = kAnyLayout + "no_gamma,no_beta,beta,mixed_types,";
  const std::string by_channel = "misaligned,no_gamma,no_beta,mixed_types,channels_last,";
  return {
      {"layer_norm", prepare<norm>, "", affine + "stats"},
      {"rms_norm", prepare<norm>, "", affine + "stats"},
      {"layer_norm_backward", prepare<norm_backward>, "", affine},
      {"rms_norm_backward", prepare<norm_backward>, "", affine},
      {"quantized_layer_norm", prepare<norm>, "", affine},
      {"quantize", prepare<reorder>, "", kAnyLayout + "no_saturate,u8,zero_point"},
      {"dequantize", prepare<reorder>, "", kAnyLayout + "u8,zero_point"},
      {"log_softmax", prepare<log_softmax>, "", kAnyLayout},
      {"log_softmax_backward", prepare<log_softmax>, "", kAnyLayout},
      {"norm_linear", prepare<norm_linear>, "", "misaligned,no_gamma,no_beta,no_bias,rms_norm"},
      {"softmax", prepare<softmax>, "", kAnyLayout},
      {"softmax_backward", prepare<softmax>, "", kAnyLayout},
      {"group_norm", prepare<group_norm>, "", by_channel + "instance,silu,stats"},
      {"group_norm_backward", prepare<group_norm>, "", by_channel + "instance"},
      {"batch_norm", prepare<batch_norm>, "", by_channel + "inference,biased,stats"},
      {"batch_norm_backward", prepare<batch_norm>, "", by_channel + "inference,biased"},
      {"glu", prepare<glu>, "", "misaligned,activation"},
      {"glu", prepare<glu_in_steps>, "", "misaligned,activation", "steps", nullptr, true},
  };
}

}  // namespace
}  // namespace impls::onednn

const nc_library* normcheck_library() {
  static const impls::Library library("onednn", impls::onednn::version(), impls::onednn::kernels(), NC_CPU,
                                      impls::onednn::instruction_set());
  return library.table();
}
