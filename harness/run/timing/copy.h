#pragma once

#include <barrier>
#include <thread>
#include <vector>

#include "harness/cases/case.h"
#include "harness/run/call/buffer.h"

namespace normcheck {

// What a kernel must read and write at the least: each of the case's tensors once.
int64_t bytes_moved(const Case& test_case);

// The yardstick: a memcpy that reads half of those bytes and writes the other half.
class PlainCopy {
 public:
  PlainCopy(int64_t bytes_moved, int threads);
  ~PlainCopy();

  void run();

 private:
  void copy_part(size_t part);

  size_t size_;
  size_t parts_;
  Buffer from_;
  Buffer to_;
  bool ended_ = false;
  std::barrier<> barrier_;
  std::vector<std::jthread> helpers_;
};

}  // namespace normcheck
