#pragma once

#include <mutex>

#include "harness/results/conclusion.h"
#include "harness/results/terminal.h"
#include "harness/run/call/float_mode.h"
#include "support/interrupt.h"
#include "support/terminal.h"

namespace normcheck {

// While it lives, the harness may run inside someone else's process: one thread at a time, in the default
// floating-point mode, which the reference needs, and with an ear for Ctrl-C.
class Embedding {
 public:
  explicit Embedding(bool has_to_save = false) : interrupts_(has_to_save) { std::fesetenv(FE_DFL_ENV); }

 private:
  static inline std::recursive_mutex turns;
  std::scoped_lock<std::recursive_mutex> turn_{turns};
  FloatMode hosts_mode_;
  InterruptWatch interrupts_;
};

// The summary and the last line.
inline std::string full_text(const SavedRun& run) { return terminal_summary(run) + printable(conclude(run).line()); }

}  // namespace normcheck
