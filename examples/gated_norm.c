/* A kernel for the formula in gated_norm.toml, and its gradient:
 *   cc -shared -fPIC -O2 -I impls/include examples/gated_norm.c -o libgated.so -lm
 *   build/normcheck run --impl ./libgated.so --op examples/gated_norm.toml --dtype f32
 */
#include <math.h>
#include <normcheck.h>

static float sigmoid(float z) { return 1 / (1 + expf(-z)); }
static float gated(float x, float z) { return x * (z * sigmoid(z)); }

static float rstd_of(const float* x, const float* z, int64_t cols, float eps) {
  float squares = 0;
  for (int64_t i = 0; i < cols; ++i) squares += gated(x[i], z[i]) * gated(x[i], z[i]);
  return 1 / sqrtf(squares / (float)cols + eps);
}

static float* row_of(const nc_call* call, const char* name, int64_t row) {
  const nc_tensor* tensor = nc_find_tensor(call, name);
  return (float*)tensor->data + row * tensor->stride;
}

static nc_status forward(const nc_call* call, void* state) {
  (void)state;
  if (strcmp(call->dtype, "f32") != 0) return nc_answer(call, NC_UNSUPPORTED, "f32 only");
  const float* weight = row_of(call, "weight", 0);
  for (int64_t row = 0; row < call->rows; ++row) {
    const float* x = row_of(call, "x", row);
    const float* z = row_of(call, "z", row);
    float* y = row_of(call, "y", row);
    const float r = rstd_of(x, z, call->cols, (float)nc_find_option(call, "eps")->number);
    for (int64_t i = 0; i < call->cols; ++i) y[i] = gated(x[i], z[i]) * r * weight[i];
  }
  return NC_OK;
}

/* It gets the inputs and dy, but nothing that the forward pass computed. */
static nc_status backward(const nc_call* call, void* state) {
  (void)state;
  if (strcmp(call->dtype, "f32") != 0) return nc_answer(call, NC_UNSUPPORTED, "f32 only");
  const float* weight = row_of(call, "weight", 0);
  float* dweight = row_of(call, "dweight", 0);
  for (int64_t i = 0; i < call->cols; ++i) dweight[i] = 0;
  for (int64_t row = 0; row < call->rows; ++row) {
    const float* x = row_of(call, "x", row);
    const float* z = row_of(call, "z", row);
    const float* dy = row_of(call, "dy", row);
    float* dx = row_of(call, "dx", row);
    float* dz = row_of(call, "dz", row);
    const float r = rstd_of(x, z, call->cols, (float)nc_find_option(call, "eps")->number);
    float along = 0;
    for (int64_t i = 0; i < call->cols; ++i) along += dy[i] * weight[i] * (gated(x[i], z[i]) * r);
    along /= (float)call->cols;
    for (int64_t i = 0; i < call->cols; ++i) {
      const float s = sigmoid(z[i]);
      const float normalized = gated(x[i], z[i]) * r;
      const float dh = r * (dy[i] * weight[i] - normalized * along);
      dx[i] = dh * (z[i] * s);
      dz[i] = dh * x[i] * s * (1 + z[i] * (1 - s));
      dweight[i] += dy[i] * normalized;
    }
  }
  return NC_OK;
}

const nc_library* normcheck_library(void) {
  static const nc_kernel kernels[] = {{.size = sizeof(nc_kernel), .op = "gated_norm", .run = forward},
                                      {.size = sizeof(nc_kernel), .op = "gated_norm_backward", .run = backward}};
  static const nc_library library = {sizeof library, NC_ABI_VERSION, "gated", "1.0", kernels, 2};
  return &library;
}
