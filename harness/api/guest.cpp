#include "harness/api/guest.h"

#include "harness/report/layout.h"
#include "harness/run/interrupt.h"

namespace normcheck {
namespace {

std::recursive_mutex turns;

}  // namespace

Guest::Guest() : turn_(turns) {
  std::fesetenv(FE_DFL_ENV);
  note_interrupt(0);
}

std::string full_text(const Report& report, const Conclusion& end) {
  return summary(report) + "\n" + printable(end.line);
}

}  // namespace normcheck
