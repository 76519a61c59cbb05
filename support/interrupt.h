#pragma once

namespace normcheck {

// Thrown out of a wait for workers or a long computation, once Ctrl-C or a SIGTERM has come.
struct Interrupted {};

// From here on those signals are only noted, so that what is done can be saved. A second one ends the program.
void defer_interrupts();

// While it lives, those signals are noted in someone else's process, whose own handlers still run. One that the process
// has no handler for is deferred only if there is something to save, and then ends the process when this goes.
class InterruptWatch {
 public:
  explicit InterruptWatch(bool has_to_save);
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();
};

// As if this signal had come.
void note_interrupt(int signal);
bool was_interrupted();
// For any loop that may take more than a moment.
inline void throw_if_interrupted() {
  if (was_interrupted()) throw Interrupted();
}
// Ends the program by the noted signal, if there is one, as the shell expects.
void end_if_interrupted();

}  // namespace normcheck
