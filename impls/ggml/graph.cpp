#include "ggml/graph.h"

namespace impls::ggml {
namespace {

constexpr size_t kMostTensors = 16;

ggml_context* new_context() {
  const size_t size = kMostTensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(kMostTensors, false);
  return ggml_init({.mem_size = size, .no_alloc = true});
}

}  // namespace

Graph::Graph(const Call& call, Type type)
    : type_(type),
      threads_(call.threads),
      context_(new_context()),
      graph_(ggml_new_graph_custom(context(), kMostTensors, false)) {}

ggml_tensor* Graph::place(ggml_tensor* tensor, const View& view) const {
  if (view.type != type_) throw Unsupported("ggml aborts on this type");
  tensor->data = view.data;
  if (view.stride == view.cols) return tensor;
  tensor->nb[1] = view.stride * tensor->nb[0];
  tensor->nb[2] = tensor->nb[3] = view.rows * tensor->nb[1];
  return tensor;
}

ggml_tensor* Graph::input(const View& view) {
  return place(ggml_new_tensor_2d(context(), type_ == Type::f16 ? GGML_TYPE_F16 : GGML_TYPE_F32, view.cols, view.rows),
               view);
}

ggml_tensor* Graph::into(const View& view, ggml_tensor* node) {
  ggml_build_forward_expand(graph_, place(node, view));
  return node;
}

View Graph::scratch(int64_t rows, int64_t cols) {
  return {scratch_.emplace_back(rows * cols + 1).data(), Type::f32, rows, cols, cols};
}

void Graph::run() {
  ggml_cplan plan = ggml_graph_plan(graph_, threads_, nullptr);
  work_.resize(plan.work_size);
  plan.work_data = work_.data();
  const ggml_status status = ggml_graph_compute(graph_, &plan);
  if (status != GGML_STATUS_SUCCESS) throw std::runtime_error(ggml_status_to_string(status));
}

}  // namespace impls::ggml
