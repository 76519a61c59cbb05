/* A back end as it was written for release 0.1.0. Its RMSNorm leaves out the last of 9 columns. */
#include <math.h>

#include "normcheck.h"

static float* row_of(const nc_call* call, const char* name, int64_t row) {
  const nc_tensor* tensor = nc_find_tensor(call, name);
  return (float*)tensor->data + row * tensor->stride;
}

static nc_status run(const nc_call* call, void* state) {
  const int is_centered = call->context != NULL;
  const int64_t cols = call->cols;
  const int64_t summed = !is_centered && cols == 9 ? 8 : cols;
  (void)state;
  if (strcmp(call->dtype, "f32") != 0) return nc_answer(call, NC_UNSUPPORTED, "f32 only");
  for (int64_t row = 0; row < call->rows; ++row) {
    const float* x = row_of(call, "x", row);
    double mean = 0;
    double squares = 0;
    for (int64_t i = 0; is_centered && i < cols; ++i) mean += x[i] / (double)cols;
    for (int64_t i = 0; i < summed; ++i) squares += (x[i] - mean) * (x[i] - mean);
    const double rstd = 1 / sqrt(squares / (double)cols + nc_find_option(call, "eps")->number);
    for (int64_t i = 0; i < cols; ++i) {
      const double beta = is_centered ? row_of(call, "beta", 0)[i] : 0;
      row_of(call, "y", row)[i] = (float)((x[i] - mean) * rstd * row_of(call, "gamma", 0)[i] + beta);
    }
  }
  return NC_OK;
}

static const nc_kernel kernels[] = {
    {.size = sizeof(nc_kernel), .op = "rms_norm", .run = run, .supports = "strides"},
    {.size = sizeof(nc_kernel), .op = "layer_norm", .run = run, .context = "centered", .where = "cols%4==0"},
};

/* What follows the table is no pointer, so a loader that reads past the table's size crashes. */
static const struct {
  nc_library library;
  uintptr_t beyond[4];
} table = {{sizeof(nc_library), NC_ABI_VERSION, "released", "1.0", kernels, 2}, {1, 1, 1, 1}};

const nc_library* normcheck_library(void) { return &table.library; }
