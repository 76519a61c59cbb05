#pragma once

#include "harness/judge/harm.h"

namespace normcheck {

// One output of one case, and the harm that the kernel does to it.
struct Weighed {
  std::string id;  // empty if nothing was weighed
  std::string output;
  Harm harm;
};

struct Severity {
  [[nodiscard]] double weight() const { return usual.harm.weight() + worst.harm.weight(); }

  Weighed usual;  // at a shape of models, on ordinary inputs
  Weighed worst;  // among the failures; one that has enough elements to make it plain, if any has
};

}  // namespace normcheck
