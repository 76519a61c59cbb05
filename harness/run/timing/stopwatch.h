#pragma once

#include <chrono>
#include <functional>

#include "harness/run/timing/estimate.h"

namespace normcheck {

template <class Code>
double seconds_of(const Code& code) {
  const auto start = std::chrono::steady_clock::now();
  code();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// These time one call of `code`.

// Over a few milliseconds of calls, which Google Benchmark counts out, after one that fills the caches.
// A first call that is very slow stands for itself, unless the code `may_compile` in it.
Lap time_warm(const std::function<void()>& code, bool reads_gauge, bool may_compile);
// A call made just after other data has displaced all that the caches held.
Lap time_cold(const std::function<void()>& code, bool reads_gauge);

// The size of the last cache.
size_t cache_bytes();

}  // namespace normcheck
