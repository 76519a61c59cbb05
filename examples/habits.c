/* A LayerNorm with the habits of llm.c's: eps is fixed, and the backward pass adds to its gradients.
 *   cc -shared -fPIC -O2 -I impls/include examples/habits.c -o libhabits.so -lm
 *   build/normcheck run --impl ./libhabits.so
 */
#include <math.h>
#include <normcheck.h>

static float* row_of(const nc_call* call, const char* name, int64_t row) {
  const nc_tensor* tensor = nc_find_tensor(call, name);
  return tensor ? (float*)tensor->data + row * tensor->stride : NULL;
}

static nc_status forward(const nc_call* call, void* state) {
  (void)state;
  const float* gamma = row_of(call, "gamma", 0);
  const float* beta = row_of(call, "beta", 0);
  const float n = (float)call->cols;
  for (int64_t row = 0; row < call->rows; ++row) {
    const float* x = row_of(call, "x", row);
    float* y = row_of(call, "y", row);
    float sum = 0;
    float squares = 0;
    for (int64_t i = 0; i < call->cols; ++i) sum += x[i];
    const float mean = sum / n;
    for (int64_t i = 0; i < call->cols; ++i) squares += (x[i] - mean) * (x[i] - mean);
    const float rstd = 1 / sqrtf(squares / n + 1e-5F);
    for (int64_t i = 0; i < call->cols; ++i) y[i] = (x[i] - mean) * rstd * gamma[i] + beta[i];
  }
  return NC_OK;
}

static nc_status backward(const nc_call* call, void* state) {
  (void)state;
  const float* gamma = row_of(call, "gamma", 0);
  float* dgamma = row_of(call, "dgamma", 0);
  float* dbeta = row_of(call, "dbeta", 0);
  const float n = (float)call->cols;
  for (int64_t row = 0; row < call->rows; ++row) {
    const float* x = row_of(call, "x", row);
    const float* dy = row_of(call, "dy", row);
    const float mean = *row_of(call, "mean", row);
    const float rstd = *row_of(call, "rstd", row);
    float* dx = row_of(call, "dx", row);
    float plain = 0;
    float weighted = 0;
    for (int64_t i = 0; i < call->cols; ++i) {
      plain += dy[i] * gamma[i];
      weighted += dy[i] * gamma[i] * ((x[i] - mean) * rstd);
    }
    for (int64_t i = 0; i < call->cols; ++i) {
      const float xhat = (x[i] - mean) * rstd;
      dx[i] += rstd * (dy[i] * gamma[i] - plain / n - xhat * (weighted / n));
      dgamma[i] += dy[i] * xhat;
      dbeta[i] += dy[i];
    }
  }
  return NC_OK;
}

const nc_library* normcheck_library(void) {
  static const nc_kernel kernels[] = {
      {.size = sizeof(nc_kernel), .op = "layer_norm", .run = forward, .where = "dtype==f32", .options = "eps=1e-5"},
      {.size = sizeof(nc_kernel),
       .op = "layer_norm_backward",
       .run = backward,
       .where = "dtype==f32",
       .accumulates = "dx,dgamma,dbeta"},
  };
  static const nc_library library = {sizeof library, NC_ABI_VERSION, "habits", "1.0", kernels, 2};
  return &library;
}
