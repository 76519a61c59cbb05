#pragma once

#include "harness/diagnosis/prober.h"

namespace normcheck {

// By their elements, and then by the length of their ids.
bool is_smaller(const Case* a, const Case* b);

// A failure's cause, less what differs between cases that fail in one way.
std::string symptom_of(const Result& result);

// A smaller and plainer case on which the kernel fails in the same way, with its result; null if none is found.
std::pair<std::shared_ptr<const Case>, Result> shrink(const Result& failure, const KernelInfo& kernel, Prober& prober);

}  // namespace normcheck
