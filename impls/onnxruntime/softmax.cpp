// Softmax and LogSoftmax have no f16 kernel, so ONNX Runtime puts casts around the f32 one. The loss has no kernel at
// all: it runs as the nodes of its definition. Both are what a model gets.
#include "onnxruntime/kernels.h"

namespace impls::ort {

Node softmax(const Call& call) {
  return {.op = "Softmax", .inputs = {matrix(call["x"])}, .outputs = {matrix(call["y"])}};
}

Node log_softmax(const Call& call) {
  return {.op = "LogSoftmax", .inputs = {matrix(call["x"])}, .outputs = {matrix(call["y"])}};
}

Node softmax_cross_entropy_loss(const Call& call) {
  const std::string_view reduction = call.text("reduction");
  return {
      .op = "SoftmaxCrossEntropyLoss",
      .inputs = {matrix(call["logits"]), vector(call["target"]), vector(call["weight"])},
      .outputs = {reduction == "none" ? vector(call["loss"]) : scalar(call["loss"])},
      .attributes = {{"reduction", reduction}, {"ignore_index", static_cast<int64_t>(call.number("ignore_index"))}}};
}

}  // namespace impls::ort
