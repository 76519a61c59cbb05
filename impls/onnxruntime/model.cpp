// Writes protobuf's wire format directly, which is less than it takes to link ONNX and protobuf beside ONNX Runtime.
// The field numbers are those of onnx.proto.
#include "onnxruntime/model.h"

namespace impls::ort {
namespace {

constexpr int kIrVersion = 11;

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string integer_field(int number, int64_t value) { return varint(number << 3) + varint(value); }

std::string float_field(int number, float value) {
  const auto bytes = std::bit_cast<std::array<char, 4>>(value);
  return varint(number << 3 | 5).append(bytes.begin(), bytes.end());
}

// A string, or a message within a message.
std::string field(int number, std::string_view bytes) {
  return (varint(number << 3 | 2) + varint(bytes.size())).append(bytes);
}

// Field 20 says which kind of value it has.
std::string attribute_proto(std::string_view name, const Attribute& value) {
  const std::string named = field(1, name);
  if (const auto* real = std::get_if<float>(&value)) return named + float_field(2, *real) + integer_field(20, 1);
  if (const auto* whole = std::get_if<int64_t>(&value)) return named + integer_field(3, *whole) + integer_field(20, 2);
  return named + field(4, std::get<std::string_view>(value)) + integer_field(20, 3);
}

std::string value_info_proto(const std::string& name, const Operand& operand) {
  std::string shape;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) shape += field(1, "");
  const std::string tensor_type = integer_field(1, operand.type) + field(2, shape);
  return field(1, name) + field(2, field(1, tensor_type));
}

std::string graph_proto(const Node& node) {
  std::string node_proto = field(4, node.op) + field(7, node.domain);
  for (const auto& [name, value] : node.attributes) node_proto += field(5, attribute_proto(name, value));

  std::string graph = field(2, node.op);
  const auto declare = [&](std::vector<Operand> operands, auto name_of, int in_node, int in_graph) {
    // An empty name at the end is legal too, but the graph optimizer crashes on a LayerNormalization with one.
    while (operands.back().data == nullptr) operands.pop_back();
    for (size_t i = 0; i < operands.size(); ++i) {
      const bool present = operands[i].data != nullptr;
      node_proto += field(in_node, present ? name_of(i) : "");
      if (present) graph += field(in_graph, value_info_proto(name_of(i), operands[i]));
    }
  };
  declare(node.inputs, input_name, 1, 11);
  declare(node.outputs, output_name, 2, 12);
  return graph + field(1, node_proto);
}

std::string opset_proto(std::string_view domain, int version) { return field(1, domain) + integer_field(2, version); }

}  // namespace

ONNXTensorElementDataType element_type(std::string_view name) {
  static const std::map<std::string_view, ONNXTensorElementDataType> types = {
      {"f64", ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE},
      {"f32", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT},
      {"bf16", ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16},
      {"f16", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16},
      {"e4m3", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN},
      {"e5m2", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2},
      {"e4m3fnuz", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ},
      {"e5m2fnuz", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ},
      {"i8", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8},
      {"u8", ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8},
      {"i64", ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64}};
  const auto found = types.find(name);
  if (found == types.end()) throw Unsupported("no kernel for " + std::string(name));
  return found->second;
}

Operand::Operand(const View& view, std::vector<int64_t> shape)
    : data(view.data),
      bytes(view.rows * view.cols * bytes_of(view.type)),
      type(element_type(kTypeNames[static_cast<size_t>(view.type)])),
      shape(std::move(shape)) {}

std::string model_of(const Node& node) {
  return integer_field(1, kIrVersion) + field(7, graph_proto(node)) + field(8, opset_proto("", node.opset)) +
         field(8, opset_proto("com.microsoft", 1));
}

}  // namespace impls::ort
