#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace normcheck {

inline constexpr uintmax_t kLargestText = 16 << 20;

// A file that a person may have saved, as UTF-8 with '\n' for line ends. Throws InputError.
std::string read_text_file(const std::filesystem::path& path);

// The same, for a caller that names the file in its errors.
std::string read_text(const std::filesystem::path& path, uintmax_t largest = kLargestText);

// The same a piece at a time, and with its line ends as they are.
class TextStream {
 public:
  TextStream(const std::filesystem::path& path, uintmax_t largest);

  // Makes `text` this long, or all that is left. Returns whether any is.
  bool look_ahead(size_t size);

  std::string_view text;  // the caller takes off its start what it has read

 private:
  std::ifstream file_;
  uintmax_t left_ = 0;  // in the file
  std::string buffer_;
};

// Writes all of them under other names first, so that a full disk leaves the old ones whole. Throws InputError.
void write_files(const std::vector<std::pair<std::filesystem::path, std::string>>& files);
void write_files(const std::filesystem::path& folder, const std::map<std::string, std::string>& files);
// The same for one that a library writes. `write` returns whether it could.
void write_file_with(const std::filesystem::path& path, const std::function<bool(const std::string& draft)>& write);

// Makes the folder if need be, and throws InputError unless files can be written there.
void require_writable_folder(const std::filesystem::path& folder);

// The folder of this program or library, which has backends/ and suites/ in it.
std::filesystem::path program_folder();

}  // namespace normcheck
