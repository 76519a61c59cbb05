#pragma once

#include <chrono>
#include <string>

namespace normcheck {

// On standard error: a bar on a terminal, and a plain line now and then in a log.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void operator()(size_t done, size_t total);

 private:
  std::string activity_;
  bool on_terminal_;
  std::chrono::steady_clock::time_point shown_ = std::chrono::steady_clock::now();
};

}  // namespace normcheck
