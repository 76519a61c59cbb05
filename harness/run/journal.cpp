#include "harness/run/journal.h"

#include <fcntl.h>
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

Journal::Journal(std::filesystem::path path, const Fingerprint& fingerprint, bool resumes) : path_(std::move(path)) {
  const size_t whole = resumes ? read(fingerprint) : 0;
  file_ = open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file_ >= 0 && ftruncate(file_, static_cast<off_t>(whole)) != 0) give_up();
  if (whole == 0) append(first_entry(fingerprint));
}

Journal::~Journal() {
  if (!has_results_) give_up();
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
    const auto found = done_.find(job.test_case->id());
    if (found == done_.end()) continue;
    for (Result& result : found->second) {
      const auto kernel = std::ranges::find(job.kernels, result.impl, &KernelInfo::name);
      if (kernel != job.kernels.end()) {
        job.skip_reasons.erase(job.skip_reasons.begin() + (kernel - job.kernels.begin()));
        job.kernels.erase(kernel);
      }
      result.test_case = job.test_case;
      results.push_back(std::move(result));
    }
  }
  done_.clear();
  return results;
}

void Journal::add(const std::vector<Result>& results) {
  if (results.empty()) return;
  append(results.front().test_case->id() + "\n" + encode(Reply{.results = results}));
  has_results_ = true;
}

void Journal::append(const std::string& entry) {
  if (file_ < 0) return;
  const Seal seal{entry.size(), XXH3_64bits(entry.data(), entry.size())};
  const std::string bytes = std::string(reinterpret_cast<const char*>(&seal), sizeof seal) + entry;
  if (write(file_, bytes.data(), bytes.size()) != std::ssize(bytes)) give_up();
}

void Journal::give_up() {
  if (file_ < 0) return;
  std::ignore = ftruncate(file_, 0);
  close(std::exchange(file_, -1));
}

}  // namespace normcheck
