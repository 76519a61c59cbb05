// Rows come flattened, so the default axis, the last, is the right one.
#include "onnxruntime/kernels.h"

namespace impls::ort {
namespace {

std::map<std::string_view, Attribute> epsilon(const Call& call) {
  return {{"epsilon", static_cast<float>(call.number("eps"))}};
}

}  // namespace

Node layer_normalization(const Call& call) {
  return {.op = "LayerNormalization",
          .inputs = {matrix(call["x"]), vector(call["gamma"]), vector(call["beta"])},
          .outputs = {matrix(call["y"]), matrix(call["mean"]), matrix(call["rstd"])},
          .attributes = epsilon(call)};
}

Node rms_normalization(const Call& call) {
  return {.op = "RMSNormalization",
          .inputs = {matrix(call["x"]), vector(call["gamma"])},
          .outputs = {matrix(call["y"])},
          .attributes = epsilon(call)};
}

Node skip_normalization(const Call& call) {
  if (!call["residual"]) throw Unsupported("this kernel needs a residual");
  return {.op = call.centred() ? "SkipLayerNormalization" : "SkipSimplifiedLayerNormalization",
          .inputs = {matrix(call["x"]), matrix(call["residual"]), vector(call["gamma"]), vector(call["beta"])},
          // The two between are the statistics, which the CPU kernel never writes.
          .outputs = {matrix(call["y"]), {}, {}, matrix(call["residual_out"])},
          .attributes = epsilon(call),
          .domain = "com.microsoft"};
}

}  // namespace impls::ort
