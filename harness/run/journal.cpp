#include "harness/run/journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

#include <fstream>
#include <utility>

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// Before each entry. A kill may cut the last one short, and a power cut leave anything in its place.
struct Seal {
  uint64_t size;
  uint64_t hash;
};

bool next_entry(std::istream& file, std::string& entry) {
  Seal seal{};
  if (!file.read(reinterpret_cast<char*>(&seal), sizeof seal) || seal.size > 1 << 28) return false;
  entry.resize(seal.size);
  return file.read(entry.data(), std::ssize(entry)) && XXH3_64bits(entry.data(), entry.size()) == seal.hash;
}

std::string first_entry(const Fingerprint& fingerprint) {
  std::string text;
  for (const auto& [name, hash] : fingerprint) text += fmt::format("{} {}\n", hash, name);
  return text;
}

Fingerprint fingerprint_in(const std::string& entry) {
  Fingerprint fingerprint;
  for (const std::string& line : split(trim(entry), '\n'))
    fingerprint[line.substr(line.find(' ') + 1)] = line.substr(0, line.find(' '));
  return fingerprint;
}

}  // namespace

Journal::Journal(const std::filesystem::path& folder, const Fingerprint& fingerprint, bool resumes)
    : path_(folder / kJournalName) {
  const size_t whole = resumes ? read(fingerprint) : 0;
  file_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (file_ >= 0 && flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) close(std::exchange(file_, -1));
  if (file_ >= 0 && ftruncate(file_, static_cast<off_t>(whole)) != 0) discard();
  if (whole == 0) append(first_entry(fingerprint));
}

Journal::~Journal() {
  if (!has_results_) discard();
  if (file_ >= 0) close(file_);
}

size_t Journal::read(const Fingerprint& fingerprint) {
  std::ifstream file(path_, std::ios::binary);
  std::string entry;
  if (!next_entry(file, entry)) return 0;
  const std::string other = differences(fingerprint_in(entry), fingerprint_in(first_entry(fingerprint)));
  if (!other.empty()) {
    reject("--resume: the unfinished run in {} differs from this one in its {}; leave the flag out to start again",
           path_.parent_path().string(), other);
  }
  size_t whole = file.tellg();
  for (Reply reply; next_entry(file, entry); whole = file.tellg()) {
    const size_t id_end = entry.find('\n');
    if (!decode(std::string_view(entry).substr(id_end + 1), reply)) break;
    std::ranges::move(reply.results, std::back_inserter(done_[entry.substr(0, id_end)]));
    has_results_ = true;
  }
  return whole;
}

std::vector<Result> Journal::take_done(std::vector<Job>& jobs) {
  std::vector<Result> results;
  for (Job& job : jobs) {
    const auto found = done_.find(job.subject->id());
    if (found == done_.end()) continue;
    for (Result& result : found->second) {
      const auto kernel = std::ranges::find(job.kernels, result.impl, &KernelInfo::name);
      if (kernel != job.kernels.end()) {
        job.objections.erase(job.objections.begin() + (kernel - job.kernels.begin()));
        job.kernels.erase(kernel);
      }
      result.subject = job.subject;
      results.push_back(std::move(result));
    }
  }
  done_.clear();
  return results;
}

void Journal::add(const std::vector<Result>& results) {
  if (results.empty()) return;
  append(results.front().subject->id() + "\n" + encode(Reply{.results = results}));
  has_results_ = true;
}

void Journal::append(const std::string& entry) {
  if (file_ < 0) return;
  const Seal seal{entry.size(), XXH3_64bits(entry.data(), entry.size())};
  const std::string bytes = std::string(reinterpret_cast<const char*>(&seal), sizeof seal) + entry;
  if (write(file_, bytes.data(), bytes.size()) != std::ssize(bytes)) discard();
}

void Journal::discard() {
  if (file_ < 0) return;
  unlink(path_.c_str());
  close(std::exchange(file_, -1));
}

}  // namespace normcheck
