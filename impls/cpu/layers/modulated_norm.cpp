#include "cpu/kernels.h"

namespace impls::cpu {

// The plain norm, which takes a gamma and a beta for each sample.
std::unique_ptr<Kernel> modulated_norm(const Call& call) {
  Call plain = call.with("gamma", call["scale"]).with("beta", call["shift"]);
  if (!call["dy"]) return norm(plain);
  return norm_backward(plain.with("dgamma", call["dscale"]).with("dbeta", call["dshift"]));
}

}  // namespace impls::cpu
