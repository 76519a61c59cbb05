#include "harness/results/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "support/files/text_file.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

bool is_there(const std::filesystem::path& path) { return access(path.c_str(), F_OK) == 0; }

struct stat state_of(int file) {
  struct stat state {};
  fstat(file, &state);
  return state;
}

}  // namespace

RunFolder::RunFolder(std::filesystem::path path) : path_(std::move(path)), is_new_(!is_there(path_)) {
  require_writable_folder(path_);
  // A run that ends just now removes the journal that we have opened.
  do {
    if (lock_ >= 0) close(lock_);
    lock_ = open(journal().c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (lock_ < 0) reject("{}: cannot write there: {}", path_.string(), std::strerror(errno));
    if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      close(lock_);
      reject("{}: another run is writing there; wait for it, or choose another folder", path_.string());
    }
  } while (state_of(lock_).st_nlink == 0);
}

RunFolder::~RunFolder() {
  const struct stat state = state_of(lock_);
  if (state.st_nlink > 0 && state.st_size == 0 && !is_there(path_ / "accuracy.csv")) {
    unlink(journal().c_str());
    if (is_new_) rmdir(path_.c_str());
  }
  close(lock_);
}

void RunFolder::mark_unfinished(const std::filesystem::path& path) try {
  if (is_there(path / "accuracy.csv")) const RunFolder marked(path);
} catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it is another run's, or no run can be saved there
}

void RunFolder::save(const Files& files, bool is_whole) {
  write_files(path_, files);
  if (is_whole) unlink(journal().c_str());
}

}  // namespace normcheck
