// Rows come flattened, so the default axis, the last, is the right one.
#include "onnxruntime/kernels.h"

namespace impls::ort {
namespace {

Operand by_channel(const Call& call, const char* name) { return {call[name], {call.shape.begin(), call.shape.end()}}; }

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

// GroupNormalization has no kernel, and runs as the nodes of its definition.
Node group_normalization(const Call& call) {
  Node node{.op = call.flag("instance") ? "InstanceNormalization" : "GroupNormalization",
            .inputs = {by_channel(call, "x"), vector(call["gamma"]), vector(call["beta"])},
            .outputs = {by_channel(call, "y")},
            .attributes = epsilon(call)};
  if (!call.flag("instance")) node.attributes["num_groups"] = static_cast<int64_t>(call.number("groups"));
  return node;
}

Node batch_normalization(const Call& call) {
  Node node{.op = "BatchNormalization",
            .inputs = {by_channel(call, "x"), vector(call["gamma"]), vector(call["beta"]), vector(call["running_mean"]),
                       vector(call["running_var"])},
            .outputs = {by_channel(call, "y"), vector(call["running_mean_out"]), vector(call["running_var_out"])},
            .attributes = epsilon(call)};
  node.attributes["training_mode"] = int64_t{call.flag("training")};
  node.attributes["momentum"] = static_cast<float>(1 - call.number("momentum"));  // the share of the old value
  return node;
}

Node lp_normalization(const Call& call) {
  if (call.dtype == Type::bf16) throw Unsupported("ONNX Runtime has no CPU kernel for this type");
  return {.op = "LpNormalization",
          .inputs = {matrix(call["x"])},
          .outputs = {matrix(call["y"])},
          .opset = 21};  // 1.24 has no kernel for a later one
}

}  // namespace impls::ort
