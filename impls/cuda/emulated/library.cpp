// The CUDA kernels on the host. cuda-emulated/reversed takes their threads in the opposite order.
#include <deque>

#include "cuda/emulated/shim.h"
#include "cuda/kernels.h"

namespace impls::cuda {
namespace {

struct Variant {
  Prepare prepare;
  bool reversed;
};

// A worker runs each kernel straight after preparing it, since emulated ones are never timed.
nc_status prepare_variant(const nc_call* call, void** state) {
  const auto& variant = *static_cast<const Variant*>(call->context);
  runs_reversed = variant.reversed;
  return variant.prepare(call, state);
}

std::vector<Entry> kernels_in_both_orders() {
  static std::deque<Variant> variants;
  std::vector<Entry> entries;
  for (const bool reversed : {false, true}) {
    for (Entry entry : kernels()) {
      entry.context = &variants.emplace_back(Variant{entry.prepare, reversed});
      entry.prepare = prepare_variant;
      entry.name = reversed ? "reversed" : "";
      entries.push_back(entry);
    }
  }
  return entries;
}

}  // namespace
}  // namespace impls::cuda

const nc_library* normcheck_library() {
  static const impls::Library library("cuda-emulated", NORMCHECK_VERSION, impls::cuda::kernels_in_both_orders(),
                                      NC_EMULATED);
  return library.table();
}
