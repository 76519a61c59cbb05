#pragma once

#include <ggml-cpp.h>
#include <ggml-cpu.h>

#include "common/library.h"

namespace impls::ggml {

// A ggml graph over the call's own memory. ggml allocates no data, so each node must be given a place.
class Graph : public Kernel {
 public:
  void run() override;

 protected:
  // Every tensor must have this type.
  explicit Graph(const Call& call, Type type = Type::f32);

  [[nodiscard]] ggml_context* context() const { return context_.get(); }
  ggml_tensor* input(const View& view);
  // Has `node` computed into `view`, after the nodes that were placed before it.
  ggml_tensor* into(const View& view, ggml_tensor* node);
  View scratch(int64_t rows, int64_t cols);

 private:
  ggml_tensor* place(ggml_tensor* tensor, const View& view) const;

  Type type_;
  int threads_;
  ggml_context_ptr context_;
  ggml_cgraph* graph_;
  std::vector<std::vector<float>> scratch_;
  std::vector<uint8_t> work_;
};

std::unique_ptr<Kernel> norm(const Call& call);   // and the product after it, if the call has a weight
std::unique_ptr<Kernel> mxfp4(const Call& call);  // either way
std::unique_ptr<Kernel> rms_norm_backward(const Call& call);
std::unique_ptr<Kernel> group_norm(const Call& call);
std::unique_ptr<Kernel> l2_norm(const Call& call);
std::unique_ptr<Kernel> glu(const Call& call);
std::unique_ptr<Kernel> glu_backward(const Call& call);
std::unique_ptr<Kernel> softmax(const Call& call);        // and its backward pass, if the call has dy
std::unique_ptr<Kernel> cross_entropy(const Call& call);  // and its backward pass, if the call has dloss

}  // namespace impls::ggml
