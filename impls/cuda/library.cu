#include <cuda_runtime.h>

#include "cuda/kernels.h"

namespace impls::cuda {
namespace {

__global__ void do_nothing() {}

// All kernels are built for the same chips, so one stands for them.
std::string why_not_here() {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, do_nothing);
  if (status == cudaSuccess) return "";
  return std::string("its kernels, built for " NORMCHECK_CUDA_CHIPS ", cannot run here: ") + cudaGetErrorString(status);
}

}  // namespace
}  // namespace impls::cuda

const nc_library* normcheck_library() {
  static const impls::Library library("cuda", NORMCHECK_VERSION, impls::cuda::kernels(), NC_CUDA, nullptr,
                                      impls::cuda::why_not_here());
  return library.table();
}
