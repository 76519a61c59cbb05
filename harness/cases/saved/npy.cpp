#include "harness/cases/saved/npy.h"

#include <cstring>
#include <utility>

#include "harness/cases/saved/file_formats.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NumpyType {
  std::string_view name;  // NumPy's, without the byte order
  std::string_view ours;
};

// The last three are how NumPy saves the types of ml_dtypes.
constexpr std::array kNumpyTypes = std::to_array<NumpyType>({
    {"f8", "f64"},
    {"f4", "f32"},
    {"f2", "f16"},
    {"i1", "i8"},
    {"u1", "u8"},
    {"b1", "u8"},
    {"u2", kUntypedPair},
    {"i2", kUntypedPair},
    {"u2", "u16"},
    {"i2", "i16"},
    {"i4", "i32"},
    {"u4", "u32"},
    {"i8", "i64"},
    {"V2", "bf16"},
    {"V1", kUntypedByte},
    {"f1", "e5m2"},
});

// What follows the key, up to one of `ends`.
std::string_view header_value(std::string_view header, std::string_view key, std::string_view ends) {
  const size_t colon = header.find(':', std::min(header.find(key), header.size()));
  if (colon == std::string_view::npos) reject("its header has no {}", key);
  const std::string_view rest = trim(header.substr(colon + 1));
  return rest.substr(0, rest.find_first_of(ends, 1));
}

Shape header_shape(std::string_view header) {
  const std::string_view tuple = header_value(header, "shape", ")");
  if (!tuple.starts_with('(')) reject("its header's shape is no tuple");
  Shape shape;
  for (const std::string& size : split(tuple.substr(1), ',')) {
    if (!size.empty()) shape.push_back(at("shape", [&] { return parse_integer(size, 0, int64_t{1} << 44); }));
  }
  if (shape.size() > 64) reject("its shape has more than 64 dimensions");
  return shape;
}

// In Fortran's order the first index runs fastest.
std::string in_row_major_order(const SavedTensor& tensor, int width) {
  std::string ordered(tensor.bytes.size(), '\0');
  for (int64_t from = 0, count = tensor.elements(); from < count; ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t size : tensor.shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(&ordered[to * width], &tensor.bytes[from * width], width);
  }
  return ordered;
}

}  // namespace

SavedTensor read_npy(uint64_t size, const std::function<std::string(uint64_t count)>& read) {
  constexpr uint32_t kLargestHeader = 1 << 20;
  const std::string start = read(kNpyMagic.size() + 2);
  if (!start.starts_with(kNpyMagic)) reject("it is no NumPy array");
  const size_t length_bytes = start[kNpyMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, read(length_bytes).data(), length_bytes);
  if (length > kLargestHeader) reject("its header would have {} bytes", length);
  const std::string header = read(length);

  const std::string_view quoted = header_value(header, "descr", "'\"");
  const NumpyType* type = quoted.size() > 2 ? find_named(kNumpyTypes, quoted.substr(2)) : nullptr;
  // Objects among them, which would have to be unpickled.
  if (type == nullptr) return {.type = fmt::format("{}'", quoted.substr(0, 20))};
  SavedTensor tensor{.type = std::string(type->ours), .shape = header_shape(header)};
  const int width = type->name[1] - '0';
  const uint64_t bytes = bytes_of(tensor.shape, width);
  const uint64_t left = size - start.size() - length_bytes - length;
  if (bytes != left) reject("{} takes {} bytes, but it has {}", tensor.text(), bytes, left);
  tensor.bytes = read(bytes);
  for (auto element = tensor.bytes.begin(); quoted[1] == '>' && element != tensor.bytes.end(); element += width) {
    std::reverse(element, element + width);
  }
  if (header_value(header, "fortran_order", ",}").starts_with("True")) tensor.bytes = in_row_major_order(tensor, width);
  return tensor;
}

std::vector<std::filesystem::path> npy_files_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  std::error_code unreadable;
  for (const auto& file : std::filesystem::directory_iterator(folder, unreadable)) {
    if (lowercase(file.path().extension().string()) == ".npy") files.push_back(file);
  }
  std::ranges::sort(files);
  return files;
}

TensorFile read_npy_folder(const std::filesystem::path& folder) {
  TensorFile tensors;
  for (const std::filesystem::path& path : npy_files_in(folder)) {
    tensors.tensors.push_back(at(path.filename().string(), [&] {
      BinaryFile file(path);
      uint64_t offset = 0;
      return read_npy(file.size(),
                      [&](uint64_t count) { return file.read(std::exchange(offset, offset + count), count); });
    }));
    tensors.tensors.back().name = path.stem();
  }
  return tensors;
}

std::string npy_header(const SavedTensor& tensor) {
  // NumPy does not load the f1 that it saves.
  const auto* type = std::find_if(kNumpyTypes.begin(), kNumpyTypes.end(), [&](const NumpyType& one) {
    return one.ours == tensor.type || one.ours == kUntypedByte;
  });
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': (", type->name);
  for (const int64_t size : tensor.shape) header += fmt::format("{},", size);
  header += ")}";
  constexpr size_t kBefore = 10;
  header.resize((kBefore + header.size() + 64) / 64 * 64 - kBefore - 1, ' ');
  header += '\n';
  return std::string(kNpyMagic) +
         std::string{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)} + header;
}

}  // namespace normcheck
