#include "harness/run/interrupt.h"

#include <csignal>
#include <cstdio>

namespace normcheck {
namespace {

volatile std::sig_atomic_t noted = 0;

}  // namespace

void defer_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int signal) { noted = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool was_interrupted() { return noted != 0; }

void end_if_interrupted() {
  if (!was_interrupted()) return;
  std::fflush(nullptr);
  std::raise(noted);
}

}  // namespace normcheck
