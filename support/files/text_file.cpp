#include "support/files/text_file.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "support/input_error.h"
#include "support/lists.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

void require_text(std::string_view bytes) {
  if (contains(bytes, '\0')) reject("it is not a text file in UTF-8; if it is UTF-16, save it again as UTF-8");
}

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

bool write_through(const std::string& path, std::string_view content) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  if (file == nullptr) return false;
  const bool written = std::fwrite(content.data(), 1, content.size(), file) == content.size() &&
                       std::fflush(file) == 0 && fsync(fileno(file)) == 0;
  return std::fclose(file) == 0 && written;
}

void replace_files(const std::vector<fs::path>& paths, const std::function<bool(size_t, const std::string&)>& write) {
  const auto draft_of = [](const fs::path& path) { return fmt::format("{}.{}.tmp", path.string(), getpid()); };
  const auto give_up = [&](const fs::path& culprit) {
    const std::string cause = std::strerror(errno);
    for (const fs::path& path : paths) std::remove(draft_of(path).c_str());
    reject("{}: cannot write it: {}", culprit.string(), cause);
  };
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!write(i, draft_of(paths[i]))) give_up(paths[i]);
  }
  for (const fs::path& path : paths) {
    if (std::rename(draft_of(path).c_str(), path.c_str()) != 0) give_up(path);
  }
}

}  // namespace

TextStream::TextStream(const fs::path& path, uintmax_t largest) : file_(path, std::ios::binary) {
  const std::string cause = std::strerror(errno);
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || !file_) reject("cannot read it: {}", error ? error.message() : cause);
  if (size > largest) reject("it is larger than {} MiB", largest >> 20);
  left_ = size;
  look_ahead(1 << 12);
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.starts_with("PK\3\4")) reject("it is a workbook or another zip file; save it as CSV");
  require_text(text);
}

bool TextStream::look_ahead(size_t size) {
  if (text.size() >= size || left_ == 0) return !text.empty();
  const size_t kept = text.size();
  buffer_.erase(0, buffer_.size() - kept);
  const size_t more = size + (3 << 20);
  buffer_.resize(kept + std::min<uintmax_t>(more, left_));
  file_.read(buffer_.data() + kept, static_cast<std::streamsize>(buffer_.size() - kept));
  left_ -= buffer_.size() - kept;
  if (file_.bad()) reject("cannot read it: {}", std::strerror(errno));
  buffer_.resize(kept + file_.gcount());
  text = buffer_;
  return !text.empty();
}

std::string read_text(const fs::path& path, uintmax_t largest) {
  TextStream stream(path, largest);
  stream.look_ahead(fs::file_size(path));
  require_text(stream.text);
  return with_plain_line_ends(stream.text);
}

std::string read_text_file(const fs::path& path) {
  return at(path.string(), [&] { return read_text(path); });
}

void write_files(const std::vector<std::pair<fs::path, std::string>>& files) {
  std::vector<fs::path> paths(files.size());
  std::transform(files.begin(), files.end(), paths.begin(), [](const auto& file) { return file.first; });
  replace_files(paths, [&](size_t i, const std::string& draft) { return write_through(draft, files[i].second); });
}

void write_files(const fs::path& folder, const std::map<std::string, std::string>& files) {
  std::vector<std::pair<fs::path, std::string>> placed;
  placed.reserve(files.size());
  for (const auto& [name, content] : files) placed.emplace_back(folder / name, content);
  write_files(placed);
}

void write_file_with(const fs::path& path, const std::function<bool(const std::string& draft)>& write) {
  replace_files({path}, [&](size_t, const std::string& draft) { return write(draft); });
}

void require_writable_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) reject("{}: cannot write there: {}", folder.string(), error.message());
}

fs::path program_folder() {
  static const fs::path folder = [] {
    Dl_info info{};
    link_map* object = nullptr;
    dladdr1(reinterpret_cast<void*>(&program_folder), &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
    return fs::canonical(*object->l_name == '\0' ? "/proc/self/exe" : object->l_name).parent_path();
  }();
  return folder;
}

}  // namespace normcheck
