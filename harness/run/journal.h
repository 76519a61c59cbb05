#pragma once

#include <filesystem>

#include "harness/run/fingerprint.h"

namespace normcheck {

// The results of a run, written down as they come, so that it can go on after a kill. A run does not fail for want of
// it: on a full disk it stays empty.
class Journal {
 public:
  // Throws InputError if there is one to resume that belongs to another run.
  Journal(std::filesystem::path path, const Fingerprint& fingerprint, bool resumes);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  // Gives the results that are written down already, and takes their kernels out of the jobs.
  std::vector<Result> take_done(std::vector<Job>& jobs);
  // All results of some kernels on one case.
  void add(const std::vector<Result>& results);

 private:
  // Returns the length of what is whole.
  size_t read(const Fingerprint& fingerprint);
  void give_up();
  void append(const std::string& entry);

  std::filesystem::path path_;
  int file_ = -1;
  bool has_results_ = false;
  std::map<std::string, std::vector<Result>> done_;  // by case id
};

}  // namespace normcheck
