// A zip archive of NumPy arrays.
#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <memory>

#include "harness/cases/saved/file_formats.h"
#include "harness/cases/saved/npy.h"
#include "support/files/text_file.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

constexpr uint64_t kZipStep = 1 << 24;

// It grows as the data comes, so a size that is a lie costs no memory.
std::string unzip_next(unzFile archive, uint64_t count) {
  std::string bytes;
  while (bytes.size() < count) {
    const size_t done = bytes.size();
    const auto step = static_cast<int>(std::min(count - done, kZipStep));
    bytes.resize(done + step);
    if (unzReadCurrentFile(archive, &bytes[done], step) != step) reject("its data is cut off or damaged");
  }
  return bytes;
}

SavedTensor unzip_array(unzFile archive, const unz_file_info64& info, uint64_t& unread) {
  constexpr uint64_t kBestRatio = 1032;  // of deflate
  if (info.compressed_size > unread || info.uncompressed_size / kBestRatio > info.compressed_size) {
    reject("its size of {} bytes does not fit the file", info.uncompressed_size);
  }
  unread -= info.compressed_size;
  if ((info.flag & 1) != 0) reject("it is encrypted");
  if (unzOpenCurrentFile(archive) != UNZ_OK) reject("it is damaged, or compressed by another method than deflate");
  SavedTensor tensor = read_npy(info.uncompressed_size, [&](uint64_t count) { return unzip_next(archive, count); });
  if (unzCloseCurrentFile(archive) != UNZ_OK) reject("its checksum is wrong");
  return tensor;
}

bool zip_array(zipFile archive, const SavedTensor& tensor) {
  const zip_fileinfo info = {.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  const std::string content = npy_header(tensor) + tensor.bytes;
  bool good = zipOpenNewFileInZip64(archive, (tensor.name + ".npy").c_str(), &info, nullptr, 0, nullptr, 0, nullptr, 0,
                                    0, content.size() >> 31 != 0 ? 1 : 0) == ZIP_OK;
  for (size_t done = 0; good && done < content.size(); done += kZipStep) {
    good = zipWriteInFileInZip(archive, &content[done], std::min<uint64_t>(content.size() - done, kZipStep)) == ZIP_OK;
  }
  return good && zipCloseFileInZip(archive) == ZIP_OK;
}

}  // namespace

TensorFile read_npz(const std::filesystem::path& path) {
  uint64_t unread = BinaryFile(path).size();
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  if (!archive) reject("it is cut off, or no zip archive as NumPy's savez writes");
  TensorFile file;
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    unz_file_info64 info{};
    std::array<char, 512> letters{};
    if (status != UNZ_OK || unzGetCurrentFileInfo64(archive.get(), &info, letters.data(), letters.size() - 1, nullptr,
                                                    0, nullptr, 0) != UNZ_OK) {
      reject("its list of arrays is empty or damaged");
    }
    std::string name = letters.data();
    if (!name.ends_with(".npy")) continue;
    name.resize(name.size() - 4);
    file.tensors.push_back(at("array " + name, [&] { return unzip_array(archive.get(), info, unread); }));
    file.tensors.back().name = name;
  }
  return file;
}

void write_npz(const std::filesystem::path& path, const TensorFile& file) {
  write_file_with(path, [&](const std::string& draft) {
    zipFile archive = zipOpen64(draft.c_str(), APPEND_STATUS_CREATE);
    if (archive == nullptr) return false;
    const bool good = std::all_of(file.tensors.begin(), file.tensors.end(),
                                  [&](const SavedTensor& tensor) { return zip_array(archive, tensor); });
    return zipClose(archive, nullptr) == ZIP_OK && good;
  });
}

}  // namespace normcheck
