// Eight bytes with the length of a JSON header, that header, and the data.
#include <cstring>

#include "harness/cases/saved/file_formats.h"
#include "support/files/json.h"
#include "support/files/text_file.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

struct SafeType {
  std::string_view name;
  std::string_view theirs;
};

constexpr std::array kSafeTypes = std::to_array<SafeType>({
    {"f64", "F64"},
    {"f32", "F32"},
    {"bf16", "BF16"},
    {"f16", "F16"},
    {"e4m3", "F8_E4M3"},
    {"e5m2", "F8_E5M2"},
    {"e4m3fnuz", "F8_E4M3FNUZ"},
    {"e5m2fnuz", "F8_E5M2FNUZ"},
    {"e8m0", "F8_E8M0"},
    {"i8", "I8"},
    {"u8", "U8"},
    {"u8", "BOOL"},
    {"e2m1", "U8"},  // which any reader takes; the metadata has their real type
    {"e2m1x2", "U8"},
    {kUntypedPair, "U16"},
    {kUntypedPair, "I16"},
    {"u16", "U16"},
    {"i16", "I16"},
    {"i32", "I32"},
    {"u32", "U32"},
    {"i64", "I64"},
});

std::string type_key(const std::string& tensor) { return tensor + ".dtype"; }

// `unread` is what is left of the data. Tensors do not overlap, so a header cannot have it read many times over.
SavedTensor read_entry(const std::string& name, const nlohmann::json& entry, BinaryFile& file, uint64_t start,
                       uint64_t& unread) {
  SavedTensor tensor{name, json_text(entry, "dtype"), read_sizes(json_field(entry, "shape"), "shape")};
  const std::vector<int64_t> offsets = read_sizes(json_field(entry, "data_offsets"), "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) reject("data_offsets must be a start and an end");
  // PyTorch saves its packed type so, with a shape that counts the values.
  if (tensor.type == "F4" && !tensor.shape.empty() && tensor.shape.back() % 2 == 0) {
    tensor.shape.back() /= 2;
    tensor.type = "e2m1x2";
  }
  const auto* type = std::find_if(kSafeTypes.begin(), kSafeTypes.end(), [&](const SafeType& one) {
    return one.theirs == tensor.type || (one.name == tensor.type && one.name == "e2m1x2");
  });
  if (type == kSafeTypes.end()) return {name, "'" + tensor.type + "'"};
  tensor.type = type->name;
  const uint64_t size = bytes_of(tensor.shape, element_bytes(tensor.type));
  if (std::cmp_not_equal(size, offsets[1] - offsets[0])) {
    reject("{} takes {} bytes, but its offsets span {}", tensor.text(), size, offsets[1] - offsets[0]);
  }
  tensor.bytes = file.read(start + offsets[0], size);
  if (size > unread) reject("it overlaps another tensor");
  unread -= size;
  return tensor;
}

}  // namespace

TensorFile read_safetensors(const std::filesystem::path& path) {
  constexpr uint64_t kLargestHeader = 100'000'000;
  BinaryFile file(path);
  uint64_t length = 0;
  std::memcpy(&length, file.read(0, sizeof length).data(), sizeof length);
  if (length > kLargestHeader) reject("it is no safetensors file: its header would have {} bytes", length);
  const nlohmann::json header = parse_json_object(file.read(sizeof length, length));
  const uint64_t start = sizeof length + length;
  uint64_t unread = file.size() - start;
  TensorFile result{.metadata = json_settings(header, "__metadata__")};
  for (const auto& entry : header.items()) {
    if (entry.key() == "__metadata__") continue;
    result.tensors.push_back(
        at("tensor " + entry.key(), [&] { return read_entry(entry.key(), entry.value(), file, start, unread); }));
    if (const auto type = result.metadata.extract(type_key(entry.key())); type && result.tensors.back().type == "u8")
      at(type.key(), [&] { result.tensors.back().reinterpret(format(type.mapped())); });
  }
  return result;
}

void write_safetensors(const std::filesystem::path& path, const TensorFile& file) {
  // The widest come first, so that all are aligned.
  std::multimap<int, const SavedTensor*, std::greater<>> by_width;
  for (const SavedTensor& tensor : file.tensors) by_width.emplace(element_bytes(tensor.type), &tensor);
  nlohmann::json header = {{"__metadata__", file.metadata}};
  std::string data;
  for (const auto& [width, tensor] : by_width) {
    header[tensor->name] = {{"dtype", require_named(kSafeTypes, "type", tensor->type).theirs},
                            {"shape", tensor->shape},
                            {"data_offsets", {data.size(), data.size() + tensor->bytes.size()}}};
    if (tensor->type.starts_with("e2m1")) header["__metadata__"][type_key(tensor->name)] = tensor->type;
    data += tensor->bytes;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  write_files({{path, std::string(reinterpret_cast<const char*>(&length), sizeof length) + text + data}});
}

}  // namespace normcheck
