#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace impls::cpu {

// Threads that live as long as a prepared kernel, and share out a range between them.
class Team {
 public:
  // Fewer than `threads` where the work is too little to pay for waking them.
  Team(int threads, int64_t elements);
  ~Team();

  [[nodiscard]] int size() const { return size_; }

  // Calls work(worker, begin, end) once for each worker, with its part of the indices below `count`.
  template <class Work>
  void for_ranges(int64_t count, Work work) {
    const auto share = [&](int worker) {
      work(worker, count * worker / size_, count * (worker + 1) / size_);
      fence();
    };
    size_ == 1 ? share(0) : run(std::ref(share));
  }

  // Calls work(worker, index) for each of them.
  template <class Work>
  void for_each(int64_t count, Work work) {
    for_ranges(count, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) work(worker, index);
    });
  }

 private:
  enum class State { idle, posted, taken, ended };

  // Where a worker's share is handed over. It has a cache line to itself.
  struct alignas(64) Seat {
    void set(State next);
    State wait_while(State old) const;  // NOLINT(modernize-use-nodiscard)

    std::atomic<State> state = State::idle;
  };

  // Orders streaming stores before whatever reads them next.
  static void fence();
  // Does a posted share, or waits for the thread that came first. So the caller never waits for one to wake.
  void take(int worker);
  void run(std::function<void(int)> share);

  int size_;
  std::function<void(int)> share_;
  std::vector<Seat> seats_;
  std::vector<std::jthread> threads_;
};

}  // namespace impls::cpu
