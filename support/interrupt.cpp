#include "support/interrupt.h"

#include <atomic>
#include <csignal>
#include <cstdio>

namespace normcheck {
namespace {

std::atomic<int> noted = 0;

}  // namespace

void defer_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int signal) { noted = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  struct sigaction on_hangup {};
  sigaction(SIGHUP, nullptr, &on_hangup);
  if (on_hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // nohup stays in force
}

void note_interrupt(int signal) { noted = signal; }

bool was_interrupted() { return noted != 0; }

void end_if_interrupted() {
  if (!was_interrupted()) return;
  std::fflush(nullptr);
  std::raise(noted);
}

}  // namespace normcheck
