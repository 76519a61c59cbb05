#include <fmt/ranges.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "harness/cases/saved/file_formats.h"
#include "reference/description/operator.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

struct FileFormat {
  std::string_view name;  // the ending
  TensorFile (*read)(const std::filesystem::path&);
  void (*write)(const std::filesystem::path&, const TensorFile&);
};

constexpr std::array kFileFormats = std::to_array<FileFormat>({
    {".safetensors", read_safetensors, write_safetensors},
    {".npz", read_npz, write_npz},
    {".json", read_raw, write_raw},
});

const FileFormat& file_format(const std::filesystem::path& path) {
  const FileFormat* found = find_named(kFileFormats, lowercase(path.extension().string()));
  if (found == nullptr) reject("{}", why_unreadable(path));
  return *found;
}

void require_tensor_name(const std::string& name) {
  std::set<std::string> names;
  for (const Operator& op : operators()) {
    for (const Tensor& tensor : possible_tensors(op)) names.insert(tensor.name);
    if (names.contains(name)) return;
  }
  reject_name("tensor of ours,", name, {names.begin(), names.end()});
}

}  // namespace

int64_t SavedTensor::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

const Format& SavedTensor::known_format() const {
  const std::span<const Format> all = formats();
  if (const Format* found = find_named(all, type)) return *found;
  if (type == kUntypedByte) reject("the file does not say what type {0} has; say it, as in --types {0}=e4m3", name);
  if (type == kUntypedPair) reject("{} is saved as {}; say what type they hold, as in --dtype bf16", name, type);
  reject("{} has the type {}, which is none of {}", name, type, join(names_of(all), ", "));
}

bool SavedTensor::reinterpret(const Format& as) {
  if (((type == kUntypedByte || type == "u8") && as.bytes == 1) || (type == kUntypedPair && as.bytes == 2))
    type = as.name;
  if ((type != "f32" && type != "f64") || !as.has_nan() || as.bytes >= format(type).bytes) return type == as.name;
  std::vector<double> values(elements());
  format(type).load(reinterpret_cast<const std::byte*>(bytes.data()), values);
  const auto is_held = [grid = as.grid()](double value) { return std::isnan(value) || grid.round(value) == value; };
  if (!std::ranges::all_of(values, is_held)) return false;
  bytes.resize(values.size() * as.bytes);
  as.store(values, reinterpret_cast<std::byte*>(bytes.data()));
  type = as.name;
  return true;
}

std::string SavedTensor::text() const { return type + " " + shape_text(shape); }

std::string shape_text(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

bool is_tensor_file(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) return !npy_files_in(path).empty();
  return find_named(kFileFormats, lowercase(path.extension().string())) != nullptr;
}

std::string why_unreadable(const std::filesystem::path& path) {
  const std::string ending = lowercase(path.extension().string());
  if (ending == ".npy") return "it holds one tensor; give the folder that has a .npy file for each";
  if (ending != ".pt" && ending != ".pth") return "its name must end in one of " + join(tensor_file_endings(), ", ");
  return "only Python can read a PyTorch file; convert its dict of tensors with "
         "safetensors.torch.save_file(torch.load(\"NAME.pt\"), \"NAME.safetensors\")";
}

std::vector<std::string> tensor_file_endings() { return names_of(kFileFormats); }

TensorFile read_tensors(const std::filesystem::path& path) {
  return at(path.string(), [&] {
    try {
      TensorFile file = std::filesystem::is_directory(path) ? read_npy_folder(path) : file_format(path).read(path);
      for (SavedTensor& tensor : file.tensors) {
        if (find_named(file.tensors, tensor.name) != &tensor) reject("it has two tensors named {}", tensor.name);
      }
      return file;
    } catch (const std::bad_alloc&) {
      reject("its tensors do not fit into memory");
    }
  });
}

void write_tensors(const std::filesystem::path& path, const TensorFile& file) {
  at(path.string(), [&] { return file_format(path); }).write(path, file);
}

void rename_tensors(TensorFile& file, std::string_view names, bool needs_all) {
  std::vector<SavedTensor> renamed;
  std::vector<std::string> replaced;
  for (const std::string& part : split(names, ',')) {
    const auto [ours, theirs] = split_setting(part);
    if (theirs.empty()) reject("'{}' must give our name and then the file's, as in x=input", part);
    const SavedTensor* tensor = find_named(file.tensors, theirs);
    require_tensor_name(ours);
    if (tensor == nullptr && needs_all) reject_name("tensor", theirs, names_of(file.tensors));
    if (tensor == nullptr) continue;
    renamed.emplace_back(*tensor).name = ours;
    replaced.insert(replaced.end(), {ours, theirs});
  }
  std::erase_if(file.tensors, [&](const SavedTensor& tensor) { return contains(replaced, tensor.name); });
  std::move(renamed.begin(), renamed.end(), std::back_inserter(file.tensors));
}

void widen_indices(SavedTensor& tensor, const Format& due) {
  if (tensor.type != "i32" || due.name != "i64") return;
  std::string wide(2 * tensor.bytes.size(), '\0');
  for (size_t i = 0; i < tensor.bytes.size(); i += sizeof(int32_t)) {
    int32_t narrow = 0;
    std::memcpy(&narrow, &tensor.bytes[i], sizeof narrow);
    const int64_t index = narrow;
    std::memcpy(&wide[2 * i], &index, sizeof index);
  }
  tensor.type = "i64";
  tensor.bytes = std::move(wide);
}

BinaryFile::BinaryFile(const std::filesystem::path& path) {
  std::error_code error;
  size_ = std::filesystem::file_size(path, error);
  if (error) reject("cannot read it: {}", error.message());
  stream_.open(path, std::ios::binary);
  if (!stream_) reject("cannot read it: {}", std::strerror(errno));
}

std::string BinaryFile::read(uint64_t offset, uint64_t count) {
  if (offset > size_ || count > size_ - offset) {
    reject("the file is cut off: it has {} bytes, and {} are due from byte {} on", size_, count, offset);
  }
  std::string bytes(count, '\0');
  if (!stream_.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), static_cast<std::streamsize>(count))) {
    reject("cannot read it: {}", std::strerror(errno));
  }
  return bytes;
}

uint64_t bytes_of(const Shape& shape, int element_bytes) {
  double most = 1;
  uint64_t bytes = element_bytes;
  for (const int64_t size : shape) {
    most *= static_cast<double>(std::max<int64_t>(size, 1));
    if (size < 0 || most > 0x1p44) reject("the shape {} is impossible", shape_text(shape));
    bytes *= size;
  }
  return bytes;
}

int element_bytes(std::string_view type) {
  const std::span<const Format> all = formats();
  const Format* found = find_named(all, type);
  return found != nullptr ? found->bytes : type == kUntypedPair ? 2 : 0;
}

std::vector<int64_t> read_sizes(const nlohmann::json& list, std::string_view what) {
  const auto is_size = [](const nlohmann::json& one) { return one.is_number_unsigned() && one.get<int64_t>() >= 0; };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_size)) {
    reject("{} must be a list of whole numbers from 0 on", what);
  }
  return list.get<std::vector<int64_t>>();
}

}  // namespace normcheck
