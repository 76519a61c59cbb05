#include "harness/run/timing/stopwatch.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>

#include "harness/run/call/buffer.h"

namespace normcheck {
namespace {

class Collector : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    nanoseconds = 1e9 * runs.front().real_accumulated_time / static_cast<double>(runs.front().iterations);
  }

  double nanoseconds = 0;
};

double run_registered() {
  Collector collector;
  benchmark::RunSpecifiedBenchmarks(&collector, "all");
  benchmark::ClearRegisteredBenchmarks();
  return collector.nanoseconds;
}

double seconds_of(const std::function<void()>& code) {
  const auto start = std::chrono::steady_clock::now();
  code();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Reading leaves clean lines, which the timed code does not have to write back.
void displace_caches() {
  static const size_t size = 2 * cache_bytes();
  static const Buffer other = [] {
    Buffer buffer({1, size, size}, std::byte{1});
    std::fill_n(buffer.data(), size, std::byte{1});
    return buffer;
  }();
  std::byte sum{};
  for (size_t i = 0; i < size; i += 64) sum ^= other.data()[i];
  benchmark::DoNotOptimize(sum);
}

}  // namespace

size_t cache_bytes() {
  size_t largest = 8 << 20;
  for (const auto& cache : benchmark::CPUInfo::Get().caches) largest = std::max<size_t>(largest, cache.size);
  return largest;
}

double time_warm(const std::function<void()>& code, bool may_compile) {
  constexpr double kSeconds = 2e-3;
  // After a rest, vector units take some 4 ms to come up to speed. That would fall on whichever kernel is timed first.
  constexpr double kWarmUp = 6e-3;
  constexpr double kVerySlow = 0.5;  // so slow that the caches make no difference
  double spent = seconds_of(code);
  if (spent > kVerySlow && !may_compile) return 1e9 * spent;
  while (spent < kWarmUp) spent += seconds_of(code);
  const auto loop = [&](benchmark::State& state) {
    for ([[maybe_unused]] auto call : state) code();
  };
  benchmark::RegisterBenchmark("warm", loop)->UseRealTime()->MinTime(kSeconds)->Repetitions(1);
  return run_registered();
}

double time_cold(const std::function<void()>& code) {
  const auto loop = [&](benchmark::State& state) {
    for ([[maybe_unused]] auto call : state) {
      displace_caches();
      seconds_of([] {});  // the clock's own code should not count
      state.SetIterationTime(seconds_of(code));
    }
  };
  benchmark::RegisterBenchmark("cold", loop)->UseManualTime()->Iterations(1)->Repetitions(1);
  return run_registered();
}

}  // namespace normcheck
