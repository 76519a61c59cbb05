// Tensors that come from outside: from a file, or from a caller's memory.
#pragma once

#include <filesystem>

#include "reference/description/problem.h"

namespace normcheck {

// Dense, in row-major order, and little-endian.
struct SavedTensor {
  [[nodiscard]] int64_t elements() const;
  // Throws InputError if its type is none of ours.
  [[nodiscard]] const Format& known_format() const;
  // Takes it as this type, if it holds that type's bits as integers, or its values widened. Returns whether it has that
  // type.
  bool reinterpret(const Format& as);
  // "bf16 4x768"
  [[nodiscard]] std::string text() const;

  std::string name;
  std::string type;  // a format's name, one of those below, or what the file calls a type that we do not have
  Shape shape;
  std::string bytes;
};

// NumPy's files do not say which 8-bit float they hold.
inline constexpr std::string_view kUntypedByte = "untyped bytes";
// NumPy has no bf16, so people save its bits as 16-bit integers.
inline constexpr std::string_view kUntypedPair = "16-bit integers";

struct TensorFile {
  std::vector<SavedTensor> tensors;
  Settings metadata;
};

// Whether it is a .safetensors or .npz file, the .json manifest of raw files, or a folder with a .npy file for each.
bool is_tensor_file(const std::filesystem::path& path);
std::string why_unreadable(const std::filesystem::path& path);
std::vector<std::string> tensor_file_endings();
// Both throw InputError. Writing is atomic.
TensorFile read_tensors(const std::filesystem::path& path);
void write_tensors(const std::filesystem::path& path, const TensorFile& file);

// `names` is "x=input,y=output": ours on the left. With `needs_all` the file must have each. Throws InputError.
void rename_tensors(TensorFile& file, std::string_view names, bool needs_all);
// Indices come in any width, and most operators take 64 bits.
void widen_indices(SavedTensor& tensor, const Format& due);

std::string shape_text(const Shape& shape);

}  // namespace normcheck
