#include "cuda/kernels.h"

namespace impls::cuda {

std::vector<Entry> kernels() {
  // See Share::sum. CUDA documents 2 ulp for rsqrtf and expf, which is the default.
  const std::string contract = kTwoPassContract + ",y_rounded=false,depth=23";
  const std::string unrounded = contract + ",steps_rounded=false";
  const std::string codes = ",per_group,group_size,e4m3fnuz,e5m2fnuz,u8,zero_point";
  std::vector<Entry> entries = {{"quantized_layer_norm", prepare<norm>, contract, kAnyAffine},
                                {"quantize", prepare<quantize>, contract, kAnyCast + codes},
                                {"dequantize", prepare<dequantize>, contract, kAnyCast + codes}};
  for (const std::string op : {"layer_norm", "rms_norm"}) {
    entries.push_back({op, prepare<norm>, contract, kAnyNorm + codes});
    entries.push_back({op + "_backward", prepare<norm_backward>, contract, kAnyNorm});
  }
  for (const std::string pass : {"", "_backward"}) {
    entries.push_back({"log_softmax" + pass, prepare<log_softmax>, contract, kAnySoftmax});
    entries.push_back({"cross_entropy" + pass, prepare<cross_entropy>, contract, kAnySoftmax});
    // The gradient of softmax starts from the stored y.
    entries.push_back({"softmax" + pass, prepare<softmax>, pass.empty() ? unrounded : contract,
                       kAnyLayout + "scale,mask,causal,recompute"});
    entries.push_back({"gated_rms_norm" + pass, prepare<gated_rms_norm>, unrounded,
                       kAnyLayout + "gated,activation,groups,mixed_types,stats,recompute"});
    entries.push_back({"glu" + pass, prepare<glu>, unrounded, kAnyCast + codes + ",activation,mixed_types"});
  }
  return entries;
}

}  // namespace impls::cuda
