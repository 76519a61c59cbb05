#include "harness/run/stale.h"

#include <fstream>
#include <set>

#include "support/process.h"
#include "support/text.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

constexpr std::array kCompiled = {".c", ".cc", ".cpp", ".cxx", ".cu", ".rs", ".zig", ".S"};
constexpr std::array kIncluded = {".h", ".hh", ".hpp", ".cuh", ".inc", ".inl"};

// Its symbol table names the files that were compiled into it, unless it is stripped.
std::set<fs::path> sources_named_in(const fs::path& library) {
  std::set<fs::path> names;
  std::ifstream file(library, std::ios::binary);
  for (std::string text; std::getline(file, text, '\0');) {
    if (std::ranges::any_of(kCompiled, [&](const char* ending) { return text.ends_with(ending); }))
      names.insert(fs::path(text).filename());
  }
  return names;
}

}  // namespace

std::string source_newer_than(const fs::path& library) {
  const Ended top = run_program({"/bin/sh", "-c", "git rev-parse --show-toplevel"});
  if (!top.is_ok) return "";
  const fs::path root = top.output;
  const fs::path within = library.lexically_relative(root);
  if (within.empty() || *within.begin() == "..") return "";
  std::error_code is_gone;
  std::vector<fs::path> sources;
  std::vector<fs::path> newer;
  for (const fs::path file : split(run_program({"git", "ls-files", "-z"}, root).output, '\0')) {
    if (file == within) return "";  // a checkout gives its files any order in time
    if (!contains(kCompiled, file.extension()) && !contains(kIncluded, file.extension())) continue;
    sources.push_back(file);
    if (fs::last_write_time(root / file, is_gone) > fs::last_write_time(library, is_gone)) newer.push_back(file);
  }
  if (newer.empty()) return "";
  const std::set<fs::path> named = sources_named_in(library);
  std::set<fs::path> folders;
  for (const fs::path& file : sources) {
    if (named.contains(file.filename())) folders.insert(file.parent_path());
  }
  const auto found = std::ranges::find_if(newer, [&](const fs::path& file) {
    const bool is_its_header = contains(kIncluded, file.extension()) && folders.contains(file.parent_path());
    return named.empty() || named.contains(file.filename()) || is_its_header;
  });
  return found == newer.end() ? "" : found->string();
}

}  // namespace normcheck
