#include "harness/run/call/strays.h"

#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>

#include "harness/judge/element.h"
#include "harness/run/call/buffer.h"

namespace normcheck {
namespace {

constexpr int kFirstStrayStatus = 211;
constexpr std::array<std::string_view, 4> kStrays = {cause::kReadOutside, cause::kWriteOutside,
                                                     "access outside the tensor", cause::kIndexWraps};

void on_fault(int signal, siginfo_t* info, [[maybe_unused]] void* context) {
  const FaultPlace place = info->si_code > 0 ? locate_fault(info->si_addr) : FaultPlace::elsewhere;
  if (place == FaultPlace::far_before_a_tensor) _exit(kFirstStrayStatus + 3);
  if (place == FaultPlace::beside_a_tensor) {
#ifdef __x86_64__
    const bool was_write = (static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_ERR] & 2) != 0;
    _exit(kFirstStrayStatus + (was_write ? 1 : 0));
#else
    _exit(kFirstStrayStatus + 2);
#endif
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void name_strays() {
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
}

std::string_view stray_behind(int status) {
  const size_t index = WIFEXITED(status) ? WEXITSTATUS(status) - kFirstStrayStatus : -1;
  return index < kStrays.size() ? kStrays[index] : "";
}

}  // namespace normcheck
