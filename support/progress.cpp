#include "support/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

namespace normcheck {
namespace {

constexpr const char* kClearLine = "\r\x1B[K";

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

Progress::Progress(std::string activity) : activity_(std::move(activity)), on_terminal_(is_terminal()) {}

Progress::~Progress() {
  if (on_terminal_) std::fputs(kClearLine, stderr);
}

void Progress::operator()(size_t done, size_t total) {
  using namespace std::chrono_literals;
  constexpr size_t kWidth = 30;
  const auto now = std::chrono::steady_clock::now();
  if (done < total && now - shown_ < (on_terminal_ ? 100ms : 10s)) return;
  shown_ = now;
  const std::string line = on_terminal_ ? fmt::format("{}{} [{:<{}}] {} of {}", kClearLine, activity_,
                                                      std::string(kWidth * done / total, '#'), kWidth, done, total)
                                        : fmt::format("{}: {} of {}\n", activity_, done, total);
  std::fputs(line.c_str(), stderr);  // which, unlike fmt::print, does not throw if nobody reads it
}

}  // namespace normcheck
