#pragma once

namespace normcheck {

// Reads the command line, and runs the command that it names. Returns the exit status, or throws InputError.
int dispatch(int argc, char** argv);

}  // namespace normcheck
