// quantize and dequantize, in two ways: QuantizeLinear and DequantizeLinear, which take a scale, and Cast.
#include <optional>

#include "common/scales.h"
#include "onnxruntime/kernels.h"

namespace impls::ort {
namespace {

// Call knows no FNUZ types, and ONNX Runtime does. So Call sees all codes as u8, and their type goes as its context.
template <MakeKernel kMake>
nc_status prepare_with_codes(const nc_call* call, void** state) {
  const nc_tensor* codes = nc_find_tensor(call, std::string_view(call->op) == "quantize" ? "y" : "x");
  const std::string_view code_type = codes->dtype;
  nc_tensor bytes = *codes;
  bytes.dtype = "u8";
  std::vector<const nc_tensor*> tensors;
  for (const auto* next = call->tensors; *next != nullptr; ++next) tensors.push_back(*next == codes ? &bytes : *next);
  tensors.push_back(nullptr);

  nc_call disguised = *call;
  disguised.dtype = "u8";
  disguised.tensors = tensors.data();
  disguised.context = &code_type;
  return prepare<kMake>(&disguised, state);
}

bool quantizes(const Call& call) { return call["y"].type == Type::u8; }

// From x to y, with no operator yet.
Node conversion(const Call& call) {
  Node node{.inputs = {matrix(call["x"])}, .outputs = {matrix(call["y"])}};
  (quantizes(call) ? node.outputs : node.inputs)[0].type = element_type(call.context<std::string_view>());
  if (quantizes(call)) node.attributes["saturate"] = int64_t{call.flag("saturate")};
  return node;
}

Node cast(const Call& call) {
  if (call["scale"].get() != 1) throw Unsupported("Cast takes no scale");
  Node node = conversion(call);
  if (node.outputs[0].type == element_type("i8")) throw Unsupported("Cast truncates to an integer, by definition");
  node.op = "Cast";
  node.attributes["to"] = int64_t{node.outputs[0].type};
  return node;
}

class Linear : public Kernel {
 public:
  explicit Linear(const Call& call) {
    const Scaling scaling = scaling_of(call);
    const View scale = converted(call["scale"], call[quantizes(call) ? "x" : "y"].type);
    Node node = conversion(call);
    node.op = quantizes(call) ? "QuantizeLinear" : "DequantizeLinear";
    if (quantizes(call)) node.attributes["output_dtype"] = int64_t{node.outputs[0].type};
    if (scaling == Scaling::given) {
      node.inputs.push_back(scalar(scale));
    } else if (scaling == Scaling::per_row) {
      node.inputs.push_back(vector(scale));
      node.attributes["axis"] = int64_t{0};
    } else {
      node.inputs.push_back(matrix(scale));
      node.attributes["block_size"] = int64_t{32};
    }
    session_.emplace(node, call.threads);
  }

  void run() override { session_->run(); }

 private:
  // The kernels want scales in the type of the values. A scale that changed on the way would be another case.
  View converted(const View& scale, Type type) {
    if (type != Type::f32 && type != Type::f16) throw Unsupported("its scaled casts are for f32 and f16 only");
    if (scale.type == type) return scale;
    scales_.resize(scale.rows * scale.cols + 1);
    const View copy{scales_.data(), type, scale.rows, scale.cols, scale.cols};
    for (int64_t row = 0; row < scale.rows; ++row) {
      for (int64_t col = 0; col < scale.cols; ++col) {
        copy.set(row, col, scale.get(row, col));
        if (copy.get(row, col) != scale.get(row, col)) throw Unsupported("with f16 values the scale must be an f16");
      }
    }
    return copy;
  }

  std::vector<float> scales_;
  std::optional<BoundSession> session_;
};

}  // namespace

nc_status prepare_linear(const nc_call* call, void** state) { return prepare_with_codes<make<Linear>>(call, state); }
nc_status prepare_cast(const nc_call* call, void** state) { return prepare_with_codes<run_node<cast>>(call, state); }

}  // namespace impls::ort
