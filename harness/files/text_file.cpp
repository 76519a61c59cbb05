#include "harness/files/text_file.h"

#include <iconv.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>

#include "support/input_error.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kLargestFile = 16 << 20;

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

}  // namespace

std::string read_text_file(const fs::path& path) {
  return at(path.string(), [&] {
    std::error_code error;
    const uintmax_t size = fs::file_size(path, error);
    if (error) reject("cannot read it: {}", error.message());
    if (size > kLargestFile) reject("it is larger than {} MiB", kLargestFile >> 20);
    std::ifstream file(path, std::ios::binary);
    if (!file) reject("cannot read it: {}", std::strerror(errno));
    std::string text(std::istreambuf_iterator<char>(file), {});
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) text = from_utf16(text);
    if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    if (text.find('\0') != std::string::npos) reject("it is not a text file");
    return with_plain_line_ends(text);
  });
}

void write_files(const std::vector<std::pair<fs::path, std::string>>& files) {
  const auto draft_of = [](const fs::path& path) { return fmt::format("{}.{}.tmp", path.string(), getpid()); };
  const auto give_up = [&](const fs::path& path) {
    const std::string cause = std::strerror(errno);
    for (const auto& file : files) std::remove(draft_of(file.first).c_str());
    reject("{}: cannot write it: {}", path.string(), cause);
  };
  for (const auto& [path, content] : files) {
    if (!write_through(draft_of(path), content)) give_up(path);
  }
  for (const auto& [path, content] : files) {
    if (std::rename(draft_of(path).c_str(), path.c_str()) != 0) give_up(path);
  }
}

void require_writable_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) reject("{}: cannot write there: {}", folder.string(), error.message());
}

fs::path program_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

}  // namespace normcheck
