#pragma once

namespace normcheck {

// A worker is this program, started with this one argument and with a socket to its parent.
inline constexpr const char* kWorkerArgument = "--worker";
inline constexpr int kWorkerSocket = 3;

// Answers requests until the parent is gone.
[[noreturn]] void serve();

}  // namespace normcheck
