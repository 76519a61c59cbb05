#pragma once

#include <mutex>

#include "harness/session/session.h"
#include "harness/worker/float_mode.h"

namespace normcheck {

// While it lives, the harness may run inside someone else's process: one thread at a time, and in the default
// floating-point mode, which the reference needs.
class Guest {
 public:
  Guest();

 private:
  std::scoped_lock<std::recursive_mutex> turn_;
  FloatMode hosts_mode_;
};

// The summary and the last line.
std::string full_text(const Report& report, const Conclusion& end);

}  // namespace normcheck
