/* An RMSNorm of your own, wrapped for normcheck:
 *   cc -shared -fPIC -O2 -I impls/include examples/my_rms_norm.c -o libmine.so -lm
 *   build/normcheck run --impl ./libmine.so --op rms_norm --dtype f32
 */
#include <math.h>
#include <normcheck.h>

static void my_rms_norm(const float* x, const float* gamma, float* y, int64_t rows, int64_t cols, float eps) {
  for (int64_t row = 0; row < rows; ++row, x += cols, y += cols) {
    float squares = 0;
    for (int64_t i = 0; i < cols; ++i) squares += x[i] * x[i];
    const float rstd = 1 / sqrtf(squares / (float)cols + eps);
    for (int64_t i = 0; i < cols; ++i) y[i] = x[i] * rstd * gamma[i];
  }
}

static nc_status run(const nc_call* call, void* state) {
  (void)state;
  if (strcmp(call->dtype, "f32") != 0) return nc_answer(call, NC_UNSUPPORTED, "f32 only");
  my_rms_norm(nc_find_tensor(call, "x")->data, nc_find_tensor(call, "gamma")->data, nc_find_tensor(call, "y")->data,
              call->rows, call->cols, (float)nc_find_option(call, "eps")->number);
  return NC_OK;
}

const nc_library* normcheck_library(void) {
  static const nc_kernel kernel = {.size = sizeof kernel, .op = "rms_norm", .run = run};
  static const nc_library library = {sizeof library, NC_ABI_VERSION, "mine", "1.0", &kernel, 1};
  return &library;
}
