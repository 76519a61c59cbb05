#include "harness/run/timing/stopwatch.h"

#include <benchmark/benchmark.h>

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <ctime>

#include "harness/run/call/buffer.h"
#include "harness/run/timing/gauge.h"

namespace normcheck {
namespace {

double nanoseconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return 1e9 * static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec);
}

// Some sandboxes count CPU time in ticks of 10 ms.
bool has_fine_cpu_clock() {
  const double start = nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
  double now = start;
  while (now == start) now = nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);
  return now - start < 1e5;
}

// What the system has counted so far.
struct Usage {
  static Usage now() {
    rusage of_thread{};
    rusage of_process{};
    getrusage(RUSAGE_THREAD, &of_thread);
    getrusage(RUSAGE_SELF, &of_process);
    return {nanoseconds_on(CLOCK_THREAD_CPUTIME_ID), nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID), of_thread.ru_nvcsw,
            of_process.ru_nivcsw};
  }

  double thread;
  double process;
  int64_t waits;
  int64_t preemptions;
};

// Of `calls` that began at `start`, have just ended, and took `wall` nanoseconds.
Lap lap_since(const Usage& start, double wall, int64_t calls) {
  const Usage end = Usage::now();
  static const bool is_fine = has_fine_cpu_clock();
  const auto each = [&](double nanoseconds) { return nanoseconds / static_cast<double>(calls); };
  if (!is_fine) return {each(wall)};
  const double thread = end.thread - start.thread;
  const double process = end.process - start.process;
  // Reading the clocks costs CPU time too, so one thread's is at most the wall's.
  const bool is_alone = end.waits == start.waits && process < 1.05 * thread + 2e4;
  // A hypervisor takes time away without any switch.
  if (is_alone && thread < 0.98 * wall) return {each(thread), each(thread), Disturbance::corrected};
  if (is_alone) return {each(wall), each(std::min(thread, wall))};
  return {each(wall), each(process), end.preemptions > start.preemptions ? Disturbance::unknown : Disturbance::none};
}

// The figures are taken in the loop, where the system's counts can be read around them.
void run_registered() {
  struct Silent : benchmark::BenchmarkReporter {
    bool ReportContext(const Context& /*context*/) override { return true; }
    void ReportRuns(const std::vector<Run>& /*runs*/) override {}
  } reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter, "all");
  benchmark::ClearRegisteredBenchmarks();
}

// `code` makes so many calls. A sibling comes and goes, so the gauge is read at both ends.
Lap lap_of(const std::function<void()>& code, bool reads_gauge, int64_t calls = 1) {
  const Gauge before = reads_gauge ? read_gauge() : Gauge();
  const Usage start = Usage::now();
  seconds_of([] {});  // the clock's own code should not count
  Lap lap = lap_since(start, 1e9 * seconds_of(code), calls);
  const Gauge after = reads_gauge ? read_gauge() : Gauge();
  lap.gauge = {std::fmax(before.usual, after.usual), std::fmin(before.least, after.least)};
  return lap;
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

Lap time_warm(const std::function<void()>& code, bool reads_gauge, bool may_compile) {
  constexpr double kSeconds = 2e-3;
  // After a rest, vector units take some 4 ms to come up to speed. That would fall on whichever kernel is timed first.
  constexpr double kWarmUp = 6e-3;
  constexpr double kVerySlow = 0.5;  // so slow that the caches make no difference
  Lap lap = lap_of(code, reads_gauge);
  double spent = 1e-9 * lap.nanoseconds;
  if (spent > kVerySlow && !may_compile) return lap;
  while (spent < kWarmUp) spent += seconds_of(code);
  const auto loop = [&](benchmark::State& state) {
    const auto calls = [&] {
      for ([[maybe_unused]] auto call : state) code();
    };
    lap = lap_of(calls, reads_gauge, state.max_iterations);
    state.SetIterationTime(1e-9 * lap.nanoseconds * static_cast<double>(state.max_iterations));
  };
  benchmark::RegisterBenchmark("warm", loop)->UseManualTime()->MinTime(kSeconds)->Repetitions(1);
  run_registered();
  return lap;
}

Lap time_cold(const std::function<void()>& code, bool reads_gauge) {
  displace_caches();
  return lap_of(code, reads_gauge);
}

}  // namespace normcheck
