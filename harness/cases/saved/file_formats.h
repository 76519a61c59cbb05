// The readers and writers behind saved.h. A reader checks each size against the file before it allocates.
#pragma once

#include <fstream>
#include <nlohmann/json_fwd.hpp>

#include "harness/cases/saved/tensor_file.h"

namespace normcheck {

TensorFile read_safetensors(const std::filesystem::path& path);
TensorFile read_npz(const std::filesystem::path& path);
TensorFile read_npy_folder(const std::filesystem::path& folder);
std::vector<std::filesystem::path> npy_files_in(const std::filesystem::path& folder);
TensorFile read_raw(const std::filesystem::path& path);

void write_safetensors(const std::filesystem::path& path, const TensorFile& file);
void write_npz(const std::filesystem::path& path, const TensorFile& file);
void write_raw(const std::filesystem::path& path, const TensorFile& file);

// All that follows throws InputError.
class BinaryFile {
 public:
  explicit BinaryFile(const std::filesystem::path& path);

  [[nodiscard]] uint64_t size() const { return size_; }
  std::string read(uint64_t offset, uint64_t count);

 private:
  uint64_t size_;
  std::ifstream stream_;
};

uint64_t bytes_of(const Shape& shape, int element_bytes);
// Also of the index types that widen_indices takes; 0 for any other.
int element_bytes(std::string_view type);
std::vector<int64_t> read_sizes(const nlohmann::json& list, std::string_view what);

}  // namespace normcheck
