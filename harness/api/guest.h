#pragma once

#include <cfenv>
#include <mutex>

#include "harness/session/session.h"

namespace normcheck {

// While it lives, the harness may run inside someone else's process: one thread at a time, and in the default
// floating-point mode, which the reference needs.
class Guest {
 public:
  Guest();
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;
  ~Guest() { std::fesetenv(&hosts_mode_); }

 private:
  std::scoped_lock<std::recursive_mutex> turn_;
  std::fenv_t hosts_mode_{};
};

// The summary and the last line.
std::string full_text(const Report& report, const Conclusion& end);

}  // namespace normcheck
