// The cases of a formula that leaves their lines, or some of their inputs, to Python code.
#pragma once

#include "harness/cases/case.h"
#include "support/input_error.h"

namespace normcheck {

// The code raises on this case, or is not at hand. The case is then left out, and the run says so.
class Unrecorded : public InputError {
 public:
  static constexpr std::string_view kStart = "not recorded: ";
  explicit Unrecorded(std::string_view reason) : InputError(std::string(kStart) + std::string(reason)) {}
};

// Gives the entries of a case's lines, or only that of its inputs. Throws Unrecorded, or any other InputError for code
// that a formula cannot state.
using Recorder = std::function<std::vector<Recordings::Entry>(const Case& test_case, bool wants_lines)>;

// It serves both passes from now on, and what another has recorded is forgotten.
void record_by(const Operator& op, Recorder recorder);
bool has_recorder(const Operator& op);

// All that the case needs, which is recorded now unless it has been. It throws what a recorder does.
std::vector<Recordings::Entry> recordings_for(const Case& test_case, bool wants_lines = true);
// Those that have grown large are forgotten, and recorded or sent again when they are needed.
void trim_recordings(const Operator& op);

// The inputs that the code makes, from their entry and into one.
std::vector<SavedTensor> made_inputs(const Case& test_case);
Recordings::Entry entry_of_inputs(const Case& test_case, const std::vector<SavedTensor>& tensors);

// A formula's file with what these cases need: the first so many up to 128 MiB, and the others up to 32.
std::string formula_with_recordings(const Operator& op, const Cases& cases, size_t needed);

}  // namespace normcheck
