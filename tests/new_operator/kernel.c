#include <normcheck.h>

static float* at(const nc_tensor* tensor, int64_t b, int64_t c, int64_t l) {
  return (float*)tensor->data + b * tensor->strides[0] + c * tensor->strides[1] + (l ? l * tensor->strides[2] : 0);
}

static nc_status run(const nc_call* call, void* state) {
  (void)state;
  const nc_tensor* x = nc_find_tensor(call, "x");
  const float* gain = nc_find_tensor(call, "gain")->data;
  for (int64_t b = 0; b < x->shape[0]; ++b) {
    for (int64_t c = 0; c < x->shape[1]; ++c) {
      float total = 0;
      for (int64_t l = 0; l < x->shape[2]; ++l)
        total += *at(nc_find_tensor(call, "y"), b, c, l) = *at(x, b, c, l) * gain[c];
      *at(nc_find_tensor(call, "total"), b, c, 0) = total;
    }
  }
  return NC_OK;
}

const nc_library* normcheck_library(void) {
  static const nc_kernel kernel = {
      .size = sizeof kernel, .op = "channel_scale", .run = run, .supports = "strides,any_strides"};
  static const nc_library library = {sizeof library, NC_ABI_VERSION, "mine", "1.0", &kernel, 1};
  return &library;
}
