/* An operator that is a formula. Its result is too large by the share GAIN where a row has 9 columns. */
#include <math.h>

#include "normcheck.h"

#ifndef GAIN
#define GAIN 1e-3
#endif

static nc_status run(const nc_call* call, void* state) {
  const nc_tensor* x = nc_find_tensor(call, "x");
  const nc_tensor* y = nc_find_tensor(call, "y");
  (void)state;
  for (int64_t row = 0; row < call->rows; ++row) {
    const float* from = (const float*)x->data + row * x->stride;
    float squares = 0;
    for (int64_t i = 0; i < call->cols; ++i) squares += from[i] * from[i];
    const double gain = call->cols == 9 ? 1 + GAIN : 1;
    const double factor = gain / sqrt(squares + nc_find_option(call, "eps")->number);
    for (int64_t i = 0; i < call->cols; ++i) ((float*)y->data)[row * y->stride + i] = (float)(from[i] * factor);
  }
  return NC_OK;
}

static const nc_kernel kernels[] = {{.size = sizeof(nc_kernel), .op = "l2_norm", .run = run}};
static const nc_library library = {sizeof(nc_library), NC_ABI_VERSION, "released", "1.0", kernels, 1};

const nc_library* normcheck_library(void) { return &library; }
