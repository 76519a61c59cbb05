#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace normcheck {

// A file that a person may have saved, as UTF-8 with '\n' for line ends. Throws InputError.
std::string read_text_file(const std::filesystem::path& path);

// Writes all of them under other names first, so that a full disk leaves the old ones whole. Throws InputError.
void write_files(const std::vector<std::pair<std::filesystem::path, std::string>>& files);

// Makes the folder if need be, and throws InputError unless files can be written there.
void require_writable_folder(const std::filesystem::path& folder);

// The folder of this program, which has backends/ and suites/ in it.
std::filesystem::path program_folder();

}  // namespace normcheck
