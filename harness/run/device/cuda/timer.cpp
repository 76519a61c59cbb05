#include "harness/run/device/cuda/timer.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <thread>
#include <tuple>

namespace normcheck::cuda {
namespace {

using Clock = std::chrono::steady_clock;

double since(Clock::time_point start) { return std::chrono::duration<double, std::nano>(Clock::now() - start).count(); }

// Keeps a stream from starting on what is queued next, until it is let go or its patience ends.
class Hold {
 public:
  Hold(Handle stream, double patience) : state_(std::make_shared<std::atomic<State>>(State::holding)) {
    using Wait = std::function<void()>;
    auto* wait = new Wait([state = state_, start = Clock::now(), patience] {
      while (*state == State::holding && since(start) < patience) std::this_thread::yield();
      State expected = State::holding;
      state->compare_exchange_strong(expected, State::gave_up);
    });
    launch_on_host(stream, [](void* own) { (*std::unique_ptr<Wait>(static_cast<Wait*>(own)))(); }, wait);
  }

  // Returns whether it held until now.
  bool let_go() { return state_->exchange(State::let_go) == State::holding; }

 private:
  enum class State { holding, let_go, gave_up };

  std::shared_ptr<std::atomic<State>> state_;
};

struct LaunchFailed {};

}  // namespace

Timer::Timer(Handle stream) : stream_(stream) {
  create_stream(&bystander_, kBlocking);
  create_event(&start_, 0);
  create_event(&stop_, 0);
}

DeviceTime Timer::time(const std::function<bool()>& launch, bool cold) try {
  was_throttled_ = false;
  DeviceTime time = measure(
      [&] {
        if (!launch()) throw LaunchFailed();
      },
      cold);
  if (was_throttled_) time.note += time.note.empty() ? "the GPU was throttled" : "; the GPU was throttled";
  return time;
} catch (const LaunchFailed&) {
  synchronize();
  return {std::nan("")};
}

DeviceTime Timer::measure(const Launch& launch, bool cold) {
  constexpr double kBatch = 2e6;
  constexpr double kSlack = 2e7;        // of a hold, for a host that is busy
  constexpr double kLeastKernel = 500;  // an empty one takes longer
  constexpr double kLeastWait = 2e4;    // more than it takes to ask an idle device
  constexpr int kProbes = 16;
  by_host(launch, 1);  // which loads the code
  const double once = by_host(launch, 1).whole;
  const int calls = cold ? 1 : static_cast<int>(std::clamp(kBatch / once, 2.0, 50.0));
  const auto on_host = [&](const char* why) {
    if (cold) displace_cache();
    return DeviceTime{by_host(launch, calls).whole, std::string(why) + ", so the host timed it"};
  };
  // Another process may keep the host from queueing in time, so it has three tries.
  const auto probe = [&](int count) {
    std::optional<double> time;
    for (int i = 0; i < 3 && !time; ++i) time = held(launch, count, kSlack + 2 * once * count, false);
    return time;
  };

  if (!probe(1)) return on_host("it waits for the GPU");
  const int count = std::clamp(static_cast<int>(kBatch / once), 1, kProbes);
  const std::optional<double> seen = probe(count);
  if (!seen || *seen < kLeastKernel || least_wait(launch, count) - *seen > std::max(kLeastWait / count, 0.1 * *seen))
    return on_host("it works on a stream of its own");

  // To wait, or to use the default stream, is an error in a capture, and on any error many kernels end the process.
  const Graph graph = cold || uses_default_stream(launch, kSlack + 2 * once) ? nullptr : capture(launch, calls);
  const bool replays = graph != nullptr;
  const Launch replay = [&] { launch_graph(graph.get(), stream_); };
  if (replays) replay();
  if (cold) displace_cache();
  const std::optional<double> timed =
      held(replays ? replay : launch, replays ? 1 : calls, 10 * kSlack + 2 * once * calls, true);
  return timed ? DeviceTime{*timed / (replays ? calls : 1)} : on_host("its calls cannot be queued");
}

std::optional<double> Timer::held(const Launch& launch, int calls, double patience, bool reads_sensor) {
  synchronize();
  Hold hold(stream_, patience);
  record_event(start_, stream_);
  for (int call = 0; call < calls; ++call) launch();
  record_event(stop_, stream_);
  const bool has_held = hold.let_go();
  // The clocks recover as soon as the GPU is idle, so they are read while it works.
  for (Status status = kNotReady; status == kNotReady;) {
    was_throttled_ = was_throttled_ || (reads_sensor && sensor_.read());
    if (status = query_event.attempt(stop_); status != kNotReady) check(status);
  }
  synchronize();
  float milliseconds = 0;
  milliseconds_between(&milliseconds, start_, stop_);
  return has_held ? std::optional(1e6 * milliseconds / calls) : std::nullopt;
}

// Work on the default stream waits for the bystander too, and ours then waits for that work.
bool Timer::uses_default_stream(const Launch& launch, double patience) {
  synchronize();
  Hold hold(bystander_, patience);
  launch();
  record_event(stop_, stream_);
  while (query_event.attempt(stop_) == kNotReady) std::this_thread::yield();
  const bool has_passed_by = hold.let_go();
  synchronize();
  return !has_passed_by;
}

Timer::OnHost Timer::by_host(const Launch& launch, int calls) {
  synchronize();
  const Clock::time_point start = Clock::now();
  for (int call = 0; call < calls; ++call) launch();
  const double queueing = since(start);
  synchronize();
  return {queueing / calls, since(start) / calls};
}

// A host that is held up while it queues has less to wait for. So each of the two times is the least of its own.
double Timer::least_wait(const Launch& launch, int calls) {
  OnHost least = by_host(launch, calls);
  for (int i = 0; i < 2; ++i) {
    const OnHost other = by_host(launch, calls);
    least = {std::min(least.queueing, other.queueing), std::min(least.whole, other.whole)};
  }
  return least.whole - least.queueing;
}

Timer::Graph Timer::capture(const Launch& launch, int calls) {
  constexpr int kRelaxed = 2;  // so that it may allocate
  bool worked = true;
  begin_capture(stream_, kRelaxed);
  try {
    for (int call = 0; call < calls; ++call) launch();
  } catch (const LaunchFailed&) {
    worked = false;
  } catch (const DeviceError&) {
    worked = false;
  }
  Handle graph = nullptr;
  Handle executable = nullptr;
  worked = end_capture.attempt(stream_, &graph) == 0 && worked;
  size_t nodes = 0;
  if (worked) graph_nodes(graph, nullptr, &nodes);
  if (worked && nodes > 0) worked = instantiate_graph.attempt(&executable, graph, 0) == 0;
  if (graph != nullptr) destroy_graph(graph);
  // The kernel's runtime still holds the error of a capture that failed, and the next call would report it.
  try {
    if (!worked) launch();
  } catch (const LaunchFailed&) {
    synchronize();
  }
  if (executable == nullptr) return nullptr;
  return {executable, [](Handle old) { std::ignore = destroy_executable.attempt(old); }};
}

// Writing twice the size of L2 displaces all that it held.
void Timer::displace_cache() {
  int bytes = 0;
  device_attribute(&bytes, Attribute::l2_bytes, 0);
  const size_t size = 2 * static_cast<size_t>(bytes);
  if (displacer_ == 0) allocate(&displacer_, size);
  synchronize();
  fill(displacer_, 0, size, stream_);
}

}  // namespace normcheck::cuda
