#pragma once

namespace normcheck {

// Thrown out of a wait for workers, once Ctrl-C or a SIGTERM has come.
struct Interrupted {};

// From here on those signals are only noted, so that what is done can be saved. A second one ends the program.
void defer_interrupts();
// As if this signal had come; 0 forgets one that has.
void note_interrupt(int signal);
bool was_interrupted();
// Ends the program by the noted signal, if there is one, as the shell expects.
void end_if_interrupted();

}  // namespace normcheck
