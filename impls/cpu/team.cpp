#include "cpu/team.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>
#include <system_error>

namespace impls::cpu {

constexpr int64_t kLeastShare = 8192;  // elements
// Waking a thread takes longer than a small call does, so one that waits stays awake this long.
constexpr std::chrono::microseconds kSpin(200);

Team::Team(int threads, int64_t elements)
    : size_(static_cast<int>(std::clamp<int64_t>(elements / kLeastShare, 1, threads))), seats_(size_) {
  for (int worker = 1; worker < size_; ++worker) {
    try {
      threads_.emplace_back([this, worker] {
        while (seats_[worker].wait_while(State::idle) != State::ended) take(worker);
      });
    } catch (const std::system_error&) {
      break;  // the caller does the shares that no thread takes
    }
  }
}

Team::~Team() {
  for (Seat& seat : seats_) seat.set(State::ended);
}

void Team::Seat::set(State next) {
  state = next;
  state.notify_all();
}

Team::State Team::Seat::wait_while(State old) const {
  const auto until = std::chrono::steady_clock::now() + kSpin;
  while (state == old && std::chrono::steady_clock::now() < until) hwy::Pause();
  state.wait(old);
  return state;
}

void Team::fence() { hwy::FlushStream(); }

void Team::take(int worker) {
  Seat& seat = seats_[worker];
  State posted = State::posted;
  if (!seat.state.compare_exchange_strong(posted, State::taken)) {
    seat.wait_while(State::taken);
    return;
  }
  share_(worker);
  seat.set(State::idle);
}

void Team::run(std::function<void(int)> share) {
  share_ = std::move(share);
  for (int worker = 1; worker < size_; ++worker) seats_[worker].set(State::posted);
  share_(0);
  for (int worker = 1; worker < size_; ++worker) take(worker);
}

}  // namespace impls::cpu
