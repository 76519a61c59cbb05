#pragma once

#include <cstdint>
#include <future>
#include <vector>

namespace normcheck {

// Calls work(0) on this thread and work(1) up to work(count - 1) on others, and throws what they throw.
template <class Work>
void on_threads(int64_t count, const Work& work) {
  std::vector<std::future<void>> others;
  for (int64_t thread = 1; thread < count; ++thread) others.push_back(std::async(std::launch::async, work, thread));
  work(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace normcheck
