#include "support/interrupt.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>

namespace normcheck {
namespace {

std::atomic<int> noted = 0;

constexpr std::array kWatched = {SIGINT, SIGTERM};
std::array<struct sigaction, kWatched.size()> hosts_actions;
std::atomic<int> owed = 0;  // to a host that has no handler
int watches = 0;            // a kernel may call normcheck in its turn

void note_and_hand_on(int signal, siginfo_t* details, void* context) {
  noted = signal;
  const struct sigaction& hosts = hosts_actions[signal == SIGINT ? 0 : 1];
  if (hosts.sa_handler == SIG_DFL) {
    owed = signal;
  } else if ((hosts.sa_flags & SA_SIGINFO) != 0) {
    hosts.sa_sigaction(signal, details, context);
  } else {
    hosts.sa_handler(signal);
  }
}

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

InterruptWatch::InterruptWatch(bool has_to_save) {
  if (watches++ > 0) return;
  noted = 0;
  for (size_t i = 0; i < kWatched.size(); ++i) {
    sigaction(kWatched[i], nullptr, &hosts_actions[i]);
    struct sigaction action = hosts_actions[i];
    if (action.sa_handler == SIG_IGN || (action.sa_handler == SIG_DFL && !has_to_save)) continue;
    if (action.sa_handler == SIG_DFL) action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    action.sa_flags |= SA_SIGINFO;
    action.sa_sigaction = note_and_hand_on;
    sigaction(kWatched[i], &action, nullptr);
  }
}

InterruptWatch::~InterruptWatch() {
  if (--watches > 0) return;
  for (size_t i = 0; i < kWatched.size(); ++i) {
    struct sigaction now {};
    sigaction(kWatched[i], nullptr, &now);
    if (now.sa_sigaction == note_and_hand_on) sigaction(kWatched[i], &hosts_actions[i], nullptr);
  }
  if (owed != 0) std::raise(owed.exchange(0));
}

void note_interrupt(int signal) { noted = signal; }

bool was_interrupted() { return noted != 0; }

void end_if_interrupted() {
  if (!was_interrupted()) return;
  std::fflush(nullptr);
  std::raise(noted);
}

}  // namespace normcheck
