#pragma once

#include <functional>

namespace normcheck {

// The nanoseconds that one call of `code` takes, by Google Benchmark.

// Over a few milliseconds of calls, after one that fills the caches.
// A first call that is very slow stands for itself, unless the code `may_compile` in it.
double time_warm(const std::function<void()>& code, bool may_compile);
// Of a call made just after other data has displaced all that the caches held.
double time_cold(const std::function<void()>& code);

// The size of the last cache.
size_t cache_bytes();

}  // namespace normcheck
