// Plain binary files, and a JSON manifest that says what is in them.
#include "harness/cases/saved/file_formats.h"
#include "support/files/json.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::optional<SavedTensor> read_listed(const std::string& name, const nlohmann::json& entry,
                                       const std::filesystem::path& folder) {
  SavedTensor tensor{name, json_text(entry, "dtype"), read_sizes(json_field(entry, "shape"), "shape")};
  const uint64_t size = bytes_of(tensor.shape, format(tensor.type).bytes);
  const std::filesystem::path path = folder / json_text(entry, "file");
  std::error_code error;
  if (!std::filesystem::exists(path, error)) return std::nullopt;  // an output that is still to come
  tensor.bytes = at(path.string(), [&] {
    BinaryFile file(path);
    if (entry.contains("offset"))
      return file.read(parse_integer(json_text(entry, "offset"), 0, int64_t{1} << 52), size);
    if (file.size() != size) reject("it has {} bytes, but {} takes {}", file.size(), tensor.text(), size);
    return file.read(0, size);
  });
  return tensor;
}

}  // namespace

TensorFile read_raw(const std::filesystem::path& path) {
  const nlohmann::json manifest = parse_json_object(read_text(path));
  check_json_version(manifest);
  TensorFile file{.metadata = json_settings(manifest, "options")};
  if (manifest.contains("op")) file.metadata["op"] = json_text(manifest, "op");
  const nlohmann::json& entries = json_field(manifest, "tensors");
  if (!entries.is_object()) reject("'tensors' must be an object with a field for each");
  for (const auto& entry : entries.items()) {
    const auto read = [&] { return read_listed(entry.key(), entry.value(), path.parent_path()); };
    if (auto tensor = at("tensor " + entry.key(), read)) file.tensors.push_back(std::move(*tensor));
  }
  return file;
}

// A tensor without its bytes is listed, but its file is left to be written.
void write_raw(const std::filesystem::path& path, const TensorFile& file) {
  nlohmann::ordered_json manifest = {{"version", 1}};
  for (const auto& [key, value] : file.metadata) (key == "op" ? manifest : manifest["options"])[key] = value;
  std::vector<std::pair<std::filesystem::path, std::string>> files;
  for (const SavedTensor& tensor : file.tensors) {
    const std::string name = fmt::format("{}.{}.bin", path.stem().string(), tensor.name);
    manifest["tensors"][tensor.name] = {{"file", name}, {"dtype", tensor.type}, {"shape", tensor.shape}};
    if (!tensor.bytes.empty() || tensor.elements() == 0) files.emplace_back(path.parent_path() / name, tensor.bytes);
  }
  files.emplace_back(path, manifest.dump(2) + "\n");
  write_files(files);
}

}  // namespace normcheck
