#include "harness/files/text_file.h"

#include <dlfcn.h>
#include <iconv.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>

#include "support/input_error.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

// Spreadsheets and Windows shells save text so.
std::string from_utf16(std::string bytes) {
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  const bool whole = iconv(converter, &in, &in_left, &out, &out_left) != static_cast<size_t>(-1);
  iconv_close(converter);
  if (!whole) reject("it starts as UTF-16, but does not go on so");
  text.resize(text.size() - out_left);
  return text;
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

std::string read_text(const fs::path& path, uintmax_t largest) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) reject("cannot read it: {}", error.message());
  if (size > largest) reject("it is larger than {} MiB", largest >> 20);
  std::ifstream file(path, std::ios::binary);
  if (!file) reject("cannot read it: {}", std::strerror(errno));
  std::string text(std::istreambuf_iterator<char>(file), {});
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = from_utf16(text);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\0') != std::string::npos) reject("it is not a text file");
  return with_plain_line_ends(text);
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
