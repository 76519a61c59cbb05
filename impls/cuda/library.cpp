#include "cuda/kernels.h"

const nc_library* normcheck_library() {
  static const impls::Library library("cuda", NORMCHECK_VERSION, impls::cuda::kernels(), NC_CUDA);
  return library.table();
}
