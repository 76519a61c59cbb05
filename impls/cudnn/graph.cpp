#include "cudnn/graph.h"

#include <dlfcn.h>

#include <filesystem>
#include <map>

namespace impls::cudnn {
namespace {

// cuDNN files these under "not supported", but they speak of the machine, and not of the case.
bool is_fault(cudnnStatus_t status) {
  for (const cudnnStatus_t lack :
       {CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING, CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE,
        CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER, CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART}) {
    if (status == lack) return true;
  }
  const int category = CUDNN_STATUS_CATEGORY(status);
  return status != CUDNN_STATUS_SUCCESS && category != CUDNN_STATUS_NOT_SUPPORTED && category != CUDNN_STATUS_BAD_PARAM;
}

// Those that the graph API needs, beside the library that was loaded.
std::vector<std::filesystem::path> parts() {
  Dl_info main{};
  dladdr(reinterpret_cast<void*>(cudnnGetVersion), &main);
  std::vector<std::filesystem::path> paths;
  for (const std::string part : {"graph", "heuristic", "engines_runtime_compiled", "engines_precompiled"})
    paths.push_back(std::filesystem::path(main.dli_fname).parent_path() / ("libcudnn_" + part + ".so.9"));
  return paths;
}

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED && !is_fault(status))
    throw Unsupported(cudnnGetErrorString(status));
  throw std::runtime_error(cudnnGetErrorString(status));
}

// One for the process, since making it takes long.
cudnnHandle_t handle() {
  static cudnnHandle_t shared = nullptr;
  if (shared == nullptr) check(cudnnCreate(&shared));
  return shared;
}

cudnnDataType_t data_type(Type type) {
  if (type > Type::f16) throw Unsupported("no graph for 8-bit outputs");
  return type == Type::f32 ? CUDNN_DATA_FLOAT : type == Type::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

}  // namespace

// cuDNN asks for its parts by name, and so may get those of another installation, unless they are loaded already.
std::string missing_parts() {
  for (const std::filesystem::path& part : parts()) {
    if (dlopen(part.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr)
      return std::string("a part of cuDNN does not load: ") + dlerror();
  }
  return "";
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t raw = nullptr;
  check(cudnnBackendCreateDescriptor(type, &raw));
  raw_.reset(static_cast<void*>(raw),
             [](void* old) { cudnnBackendDestroyDescriptor(static_cast<cudnnBackendDescriptor_t>(old)); });
}

Descriptor& Descriptor::set_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                                  const void* values) {
  check(cudnnBackendSetAttribute(get(), name, type, count, values));
  return *this;
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(get()));
  return *this;
}

Graph::Graph(const Call& call, cudnnBackendDescriptorType_t operation)
    : operation_(operation), stream_(static_cast<cudaStream_t>(call.stream)), key_(call.centred() ? "centred" : "") {
  if (call.rows == 0) throw Unsupported("cuDNN has no empty tensors");
}

void Graph::bind(cudnnBackendAttributeName_t role, const View& view, bool by_value) {
  if (!view) return;
  for (const int64_t part : {int64_t{role}, static_cast<int64_t>(view.type), view.rows, view.cols, view.stride})
    key_ += " " + std::to_string(part);
  ids_.push_back(static_cast<int64_t>(ids_.size()) + 1);
  pointers_.push_back(view.data);
  Descriptor& tensor = plan_->kept.emplace_back(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data_type(view.type))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, std::vector<int64_t>{view.rows, view.cols, 1, 1})
      .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, std::vector<int64_t>{view.stride, 1, view.stride, view.stride})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, ids_.back())
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16})
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, by_value);
  operation_.set(role, tensor.finalize());
}

bool Graph::accepts(const Descriptor& descriptor) {
  const cudnnStatus_t status = cudnnBackendFinalize(descriptor.get());
  if (is_fault(status)) fault_ = status;
  return status == CUDNN_STATUS_SUCCESS;
}

bool Graph::plan_with(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!accepts(heuristic)) return false;
  int64_t count = 0;
  check(cudnnBackendGetAttribute(heuristic.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0,
                                 &count, nullptr));
  std::vector<cudnnBackendDescriptor_t> configs(count);
  for (auto& config : configs) config = plan_->kept.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  if (count == 0) return false;
  check(cudnnBackendGetAttribute(heuristic.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count,
                                 &count, configs.data()));
  plan_->kept.push_back(heuristic);
  for (int64_t i = 0; i < count; ++i) {
    Descriptor& plan = plan_->descriptor = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle())
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, configs[i]);
    if (accepts(plan)) return true;
  }
  return false;
}

void Graph::make_plan() {
  plan_->kept.push_back(operation_.finalize());
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle())
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation_);
  plan_->kept.push_back(graph.finalize());
  if (!plan_with(graph, CUDNN_HEUR_MODE_A) && !plan_with(graph, CUDNN_HEUR_MODE_FALLBACK)) {
    check(fault_);
    plan_ = nullptr;
    return;
  }
  int64_t count = 0;
  check(cudnnBackendGetAttribute(plan_->descriptor.get(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                                 &count, &plan_->workspace_bytes));
}

void Graph::build() {
  // One takes half a second to compile. They are never destroyed, since cuDNN may be gone by then.
  static auto& plans = *new std::map<std::string, std::shared_ptr<Plan>>;
  check(cudnnSetStream(handle(), stream_));
  if (!plans.contains(key_)) {
    make_plan();
    plans[key_] = plan_;
  }
  plan_ = plans[key_];
  if (!plan_) throw Unsupported("no engine of cuDNN builds a plan for this");
  if (plan_->workspace_bytes > 0) workspace_ = cuda::allocate<char>(plan_->workspace_bytes);
  pack_.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids_)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers_)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, static_cast<void*>(workspace_.get()))
      .finalize();
}

void Graph::run() { check(cudnnBackendExecute(handle(), plan_->descriptor.get(), pack_.get())); }

}  // namespace impls::cudnn
