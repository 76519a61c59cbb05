#include "harness/commands/bisect/worktree.h"

#include <cstring>

#include "harness/commands/bisect/sampler.h"
#include "harness/run/catalog.h"
#include "support/input_error.h"
#include "support/process.h"
#include "support/text.h"

namespace normcheck {

namespace fs = std::filesystem;

ScratchFolder::ScratchFolder() {
  std::string name = fs::canonical(fs::temp_directory_path()) / "normcheck-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) reject("cannot make the folder {}: {}", name, std::strerror(errno));
  path = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code left_there;
  fs::remove_all(path, left_there);
}

Worktree::Worktree(fs::path place, std::vector<std::string> ends)
    : origin(fs::canonical(git(".", {"rev-parse", "--show-toplevel"}))),
      root(std::move(place)),
      folder((root / fs::current_path().lexically_relative(origin)).lexically_normal()),
      ends_(std::move(ends)) {
  git(origin, {"clone", "--quiet", "--shared", "--no-checkout", origin, root});
}

fs::path Worktree::inside(const fs::path& file) const {
  // A library is often a link, so only the folder is resolved.
  const fs::path within =
      (fs::weakly_canonical(fs::absolute(file).parent_path()) / file.filename()).lexically_relative(origin);
  return *within.begin() == ".." ? fs::path() : within;
}

fs::path Worktree::adopt_source(const fs::path& file) {
  const fs::path within = inside(file);
  if (within.empty()) return fs::absolute(file);
  const bool is_in_history = std::ranges::all_of(ends_, [&](const std::string& end) {
    return run_program({"git", "cat-file", "-e", end + ":" + within.string()}, origin).is_ok;
  });
  // One that a submodule tracks is in the history too.
  const fs::path home = fs::absolute(file).parent_path();
  const bool is_in_submodule = fs::exists(file) && fs::canonical(git(home, {"rev-parse", "--show-toplevel"})) != origin;
  if (!is_in_history && !is_in_submodule && fs::exists(file)) adapters_.push_back(within);
  return root / within;
}

std::string Worktree::adopt(const std::string& impl) {
  if (!is_given_by_path(impl)) return impl;
  if (const auto [alias, path] = split_alias(impl); !alias.empty()) return alias + "=" + adopt(path);
  if (!impl.starts_with(kPythonPrefix)) {
    const fs::path within = inside(impl);
    return within.empty() ? fs::absolute(impl) : root / products_.emplace_back(within);
  }
  const size_t colon = std::max(impl.rfind(':'), kPythonPrefix.size());
  const std::string source = impl.substr(kPythonPrefix.size(), colon - kPythonPrefix.size());
  if (source.ends_with(".py") || source.find('/') != std::string::npos)
    return std::string(kPythonPrefix) + adopt_source(source).string() + impl.substr(colon);
  if (fs::exists(source + ".py")) adopt_source(source + ".py");
  return impl;
}

// From the user's own copies, which need no network.
void Worktree::check_out_submodules(const fs::path& within) const {
  const fs::path here = root / within;
  if (!fs::exists(here / ".gitmodules")) return;
  const Ended listed =
      run_program({"git", "config", "--null", "--file=.gitmodules", "--get-regexp", R"(\.path$)"}, here);
  for (const std::string& entry : split(listed.output, '\0')) {
    const size_t end = entry.find(".path\n");
    if (end == std::string::npos) continue;
    const fs::path path = entry.substr(entry.find('\n') + 1);
    if (!fs::exists(origin / within / path / ".git")) continue;  // the user does without it too
    git(here, {"config", entry.substr(0, end) + ".url", origin / within / path});
    const Ended updated = run_program(
        {"git", "-c", "protocol.file.allow=always", "submodule", "--quiet", "update", "--init", "--force", "--", path},
        here);
    if (!updated.is_ok)
      throw Untestable{fmt::format("your copy of the submodule {} lacks its commit", (within / path).string())};
    check_out_submodules(within / path);
  }
}

void Worktree::check_out(const std::string& commit) {
  // The rest of the last build stays, for speed, but a build that makes nothing must not leave the last one's kernel.
  for (const fs::path& file : products_) fs::remove(root / file);
  for (const fs::path& file : adapters_) fs::remove(root / file);
  git(root, {"-c", "core.hooksPath=/dev/null", "checkout", "--quiet", "--force", "--detach", commit});
  check_out_submodules("");
  fs::create_directories(folder);
  for (const fs::path& file : adapters_) {
    fs::create_directories((root / file).parent_path());
    fs::copy_file(origin / file, root / file, fs::copy_options::overwrite_existing);
  }
}

}  // namespace normcheck
