#pragma once

#include <functional>

#include "harness/run/timing/estimate.h"

namespace normcheck {

// These time one call of `code`.

// Over a few milliseconds of calls, which Google Benchmark counts out, after one that fills the caches.
// A first call that is very slow stands for itself, unless the code `may_compile` in it.
Lap time_warm(const std::function<void()>& code, bool may_compile);
// A call made just after other data has displaced all that the caches held.
Lap time_cold(const std::function<void()>& code);

// The size of the last cache.
size_t cache_bytes();

}  // namespace normcheck
