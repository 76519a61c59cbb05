// An ONNX model of one node.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <variant>

#include "common/call.h"

namespace impls::ort {

ONNXTensorElementDataType element_type(std::string_view name);

// A dense tensor in our memory. One without data is an optional input or output that the node goes without.
struct Operand {
  Operand() = default;
  Operand(const View& view, std::vector<int64_t> shape);

  void* data = nullptr;
  size_t bytes = 0;
  ONNXTensorElementDataType type{};
  std::vector<int64_t> shape;
};

inline Operand matrix(const View& view) { return {view, {view.rows, view.cols}}; }
inline Operand vector(const View& view) { return {view, {view.rows * view.cols}}; }
inline Operand scalar(const View& view) { return {view, {}}; }

using Attribute = std::variant<int64_t, float, std::string_view>;

struct Node {
  std::string_view op;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::map<std::string_view, Attribute> attributes;
  std::string_view domain;
  int opset = 23;  // the first with RMSNormalization
};

inline std::string input_name(size_t index) { return "in" + std::to_string(index); }
inline std::string output_name(size_t index) { return "out" + std::to_string(index); }

// The bytes of a .onnx file. It holds types and ranks but no sizes, so that one session serves every shape.
std::string model_of(const Node& node);

}  // namespace impls::ort
