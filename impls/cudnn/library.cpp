// cuDNN's LayerNorm and RMSNorm. Its "inverse variance" is our rstd. It declares no contract, so it gets the default.
#include <dlfcn.h>

#include "cudnn/graph.h"

namespace impls::cudnn {
namespace {

cudnnBackendNormMode_t mode_of(const Call& call) { return call.centred() ? CUDNN_LAYER_NORM : CUDNN_RMS_NORM; }

class Norm : public Graph {
 public:
  explicit Norm(const Call& call)
      : Graph(call, CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR), eps_(static_cast<float>(call.number("eps"))) {
    operation_.set(CUDNN_ATTR_OPERATION_NORM_FWD_MODE, CUDNN_TYPE_NORM_MODE, mode_of(call))
        .set(CUDNN_ATTR_OPERATION_NORM_FWD_PHASE, CUDNN_TYPE_NORM_FWD_PHASE,
             call["rstd"] ? CUDNN_NORM_FWD_TRAINING : CUDNN_NORM_FWD_INFERENCE);
    bind(CUDNN_ATTR_OPERATION_NORM_FWD_XDESC, call["x"]);
    bind(CUDNN_ATTR_OPERATION_NORM_FWD_SCALE_DESC, call["gamma"]);
    bind(CUDNN_ATTR_OPERATION_NORM_FWD_BIAS_DESC, call["beta"]);
    bind(CUDNN_ATTR_OPERATION_NORM_FWD_EPSILON_DESC, {&eps_, Type::f32, 1, 1, 1}, true);
    bind(CUDNN_ATTR_OPERATION_NORM_FWD_YDESC, call["y"]);
    bind(CUDNN_ATTR_OPERATION_NORM_FWD_MEAN_DESC, call["mean"]);
    bind(CUDNN_ATTR_OPERATION_NORM_FWD_INV_VARIANCE_DESC, call["rstd"]);
    build();
  }

 private:
  alignas(16) float eps_;
};

class NormBackward : public Graph {
 public:
  explicit NormBackward(const Call& call) : Graph(call, CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR) {
    operation_.set(CUDNN_ATTR_OPERATION_NORM_BWD_MODE, CUDNN_TYPE_NORM_MODE, mode_of(call));
    bind(CUDNN_ATTR_OPERATION_NORM_BWD_XDESC, call["x"]);
    bind(CUDNN_ATTR_OPERATION_NORM_BWD_DYDESC, call["dy"]);
    bind(CUDNN_ATTR_OPERATION_NORM_BWD_SCALE_DESC, call["gamma"]);
    bind(CUDNN_ATTR_OPERATION_NORM_BWD_MEAN_DESC, call["mean"]);
    bind(CUDNN_ATTR_OPERATION_NORM_BWD_INV_VARIANCE_DESC, call["rstd"]);
    bind(CUDNN_ATTR_OPERATION_NORM_BWD_DXDESC, call["dx"]);
    bind(CUDNN_ATTR_OPERATION_NORM_BWD_DSCALE_DESC, call["dgamma"]);
    bind(CUDNN_ATTR_OPERATION_NORM_BWD_DBIAS_DESC, call["dbeta"]);
    build();
  }
};

std::string version() {
  const size_t number = cudnnGetVersion();
  return std::to_string(number / 10000) + "." + std::to_string(number / 100 % 100) + "." + std::to_string(number % 100);
}

std::vector<Entry> kernels() {
  // It compiles a kernel for each shape. These few have those of the suites that are timed.
  const std::string few = "rows==1|16|64|4096|8192|16384,cols==7|768|1003|4096|8192";
  std::vector<Entry> entries;
  for (const std::string op : {"layer_norm", "rms_norm"}) {
    for (Entry entry : {Entry{op, prepare<make<Norm>>, "", "beta,mixed_types,stats"},
                        Entry{op + "_backward", prepare<make<NormBackward>>, "", "beta,mixed_types"}}) {
      entries.push_back(entry);
      entries.back().where = few;
      entry.name = "any_shape";
      entry.on_request = true;
      entries.push_back(entry);
    }
  }
  return entries;
}

}  // namespace
}  // namespace impls::cudnn

const nc_library* normcheck_library() {
  // Its parts take long to load, so only where there is a driver.
  static const std::string lack = dlopen("libcuda.so.1", RTLD_LAZY) == nullptr ? "" : impls::cudnn::missing_parts();
  static const impls::Library library("cudnn", impls::cudnn::version(), impls::cudnn::kernels(), NC_CUDA, nullptr,
                                      lack);
  return library.table();
}
