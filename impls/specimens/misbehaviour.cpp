#include <unistd.h>

#include <cfenv>
#include <csignal>

#include "specimens/steps.h"

namespace impls::specimens {
namespace {

void touch(const View& view, int64_t row, int64_t col) {
  [[maybe_unused]] const char unused = *static_cast<volatile char*>(view.at(row, col));
}

}  // namespace

bool is_unruly(const Steps& steps) { return steps.cols == 3 && steps.rows > 0 && steps["x"] && steps["y"]; }

void misbehave_before(const Steps& steps) {
  if (steps.rows == 0) return;
  // As a loop does that fetches one element ahead, or behind, and never uses it.
  if (steps.is(Trait::reads_past_end)) touch(steps["x"], steps.rows - 1, steps.cols);
  if (steps.is(Trait::reads_before_start)) touch(steps["x"], 0, -1);
  for (int64_t row = 0; row < steps.rows && steps.is(Trait::clears_output_first); ++row)
    steps.write("y", row, Floats(steps.cols));
}

void misbehave_after(const Steps& steps) {
  if (steps.is(Trait::leaves_mode)) std::fesetround(FE_TOWARDZERO);
  if (steps.rows == 0) return;
  if (steps.is(Trait::reuses_dy)) steps.write("dy", 0, steps.read("dx"));
  for (int64_t col = steps.cols; col % 4 != 0 && steps.is(Trait::writes_whole_vector); ++col)
    steps["y"].set(steps.rows - 1, col, 0);
  if (!is_unruly(steps)) return;
  if (steps.is(Trait::crashes)) std::raise(SIGSEGV);
  if (steps.is(Trait::exits)) _exit(0);
  if (steps.is(Trait::returns_error)) throw std::runtime_error("out of luck");
  while (steps.is(Trait::hangs)) pause();
  if (steps.is(Trait::writes_outside)) steps["y"].set(steps.rows - 1, steps.cols, 0);
  if (steps.is(Trait::modifies_input)) steps["x"].set(0, 0, 42);
}

}  // namespace impls::specimens
