// quantize and dequantize, in two ways: QuantizeLinear and DequantizeLinear, which take a scale, and Cast.
#include <optional>

#include "common/scales.h"
#include "onnxruntime/kernels.h"

namespace impls::ort {
namespace {

bool quantizes(const Call& call) { return bytes_of(call["y"].type) == 1; }

float zero_point(const Call& call) { return static_cast<float>(call.number(quantizes(call) ? "y_zero" : "x_zero")); }

// From x to y, with no operator yet.
Node conversion(const Call& call) {
  Node node{.inputs = {matrix(call["x"])}, .outputs = {matrix(call["y"])}};
  if (quantizes(call)) node.attributes["saturate"] = int64_t{call.flag("saturate")};
  return node;
}

Node cast(const Call& call) {
  if (scaling_of(call) != Scaling::given || call["scale"].get() != 1 || zero_point(call) != 0)
    throw Unsupported("Cast takes no scale");
  Node node = conversion(call);
  if (is_integer(call["y"].type)) throw Unsupported("Cast truncates to an integer, by definition");
  node.op = "Cast";
  node.attributes["to"] = int64_t{node.outputs[0].type};
  return node;
}

class Linear : public Kernel {
 public:
  explicit Linear(const Call& call) {
    const Scaling scaling = scaling_of(call);
    if (scaling != Scaling::given && (quantizes(call) || scaling == Scaling::per_block || is_nvfp4(scaling)))
      throw Unsupported("it takes given scales, along one axis");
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
      node.attributes["block_size"] = group_size_of(call);
    }
    if (zero_point(call) != 0) {
      const View zero{&zero_, call[quantizes(call) ? "y" : "x"].type, 1, 1, 1};
      zero.set(0, 0, zero_point(call));
      node.inputs.push_back(scalar(zero));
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
  uint8_t zero_ = 0;
  std::optional<BoundSession> session_;
};

}  // namespace

nc_status prepare_linear(const nc_call* call, void** state) { return prepare<make<Linear>>(call, state); }
nc_status prepare_cast(const nc_call* call, void** state) { return prepare<run_node<cast>>(call, state); }

}  // namespace impls::ort
