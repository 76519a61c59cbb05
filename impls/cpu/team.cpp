#include "cpu/team.h"

#include <hwy/cache_control.h>

#include <algorithm>

namespace impls::cpu {

constexpr int64_t kLeastShare = 65536;

Team::Team(int threads, int64_t elements)
    : size_(static_cast<int>(std::clamp<int64_t>(elements / kLeastShare, 1, threads))), barrier_(size_) {
  for (int worker = 1; worker < size_; ++worker) {
    threads_.emplace_back([this, worker] {
      for (barrier_.arrive_and_wait(); share_; barrier_.arrive_and_wait()) {
        share_(worker);
        barrier_.arrive_and_wait();
      }
    });
  }
}

Team::~Team() {
  share_ = nullptr;
  barrier_.arrive_and_wait();
}

void Team::fence() { hwy::FlushStream(); }

void Team::run(std::function<void(int)> share) {
  share_ = std::move(share);
  barrier_.arrive_and_wait();
  share_(0);
  barrier_.arrive_and_wait();
}

}  // namespace impls::cpu
