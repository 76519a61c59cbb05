#pragma once

#include <cudnn.h>

#include "common/library.h"
#include "cuda/runtime.h"

namespace impls::cudnn {

// Why this installation cannot be used; empty if it can.
std::string missing_parts();

// A descriptor of cuDNN's backend API.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
    return set_array(name, type, static_cast<int64_t>(values.size()), values.data());
  }
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
    return set_array(name, type, 1, &value);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& other) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.get());
  }
  // Throws Unsupported if cuDNN says so.
  Descriptor& finalize();

  [[nodiscard]] cudnnBackendDescriptor_t get() const { return raw_.get(); }

 private:
  Descriptor& set_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                        const void* values);

  std::shared_ptr<void> raw_;
};

// An engine that is compiled for one operation on tensors of given types and sizes.
struct Plan {
  Descriptor descriptor{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  std::vector<Descriptor> kept;  // whatever it refers to
  int64_t workspace_bytes = 0;
};

// A graph of one operation, with its tensors bound.
class Graph : public Kernel {
 public:
  void run() override;

 protected:
  Graph(const Call& call, cudnnBackendDescriptorType_t operation);

  // As (rows, cols, 1, 1). Does nothing for an empty view. A scalar by value lies in host memory.
  void bind(cudnnBackendAttributeName_t role, const View& view, bool by_value = false);
  // Takes the plan of an earlier graph like this, or that of the first engine that builds one. Throws Unsupported.
  void build();

  Descriptor operation_;

 private:
  // Finalizes it. An engine may well decline, but if none is left, a fault must not pass for a refusal.
  bool accepts(const Descriptor& descriptor);
  bool plan_with(const Descriptor& graph, cudnnBackendHeurMode_t mode);
  void make_plan();

  cudaStream_t stream_;
  cudnnStatus_t fault_ = CUDNN_STATUS_SUCCESS;
  std::string key_;  // all that the plan depends on
  std::vector<int64_t> ids_;
  std::vector<void*> pointers_;
  std::shared_ptr<Plan> plan_ = std::make_shared<Plan>();
  Descriptor pack_{CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR};
  cuda::DeviceArray<char> workspace_;
};

}  // namespace impls::cudnn
