#pragma once

#include "harness/bisect/symptom.h"
#include "harness/session/order.h"

namespace normcheck {

// A commit says nothing either way: it does not build, or its kernel does not load or import.
struct Untestable {
  std::string reason;
};

// Builds and runs what lies in a folder.
struct Sampler {
  // Throws InputError for what is wrong with the order at any commit.
  void check_order() const;
  // These throw Untestable and Interrupted.
  void build(const std::filesystem::path& folder) const;
  // The whole suite, or the witness's cases alone.
  [[nodiscard]] SavedRun run(const Witness* witness) const;

  Order order;
  std::string build_command;
  std::filesystem::path scratch;
};

}  // namespace normcheck
