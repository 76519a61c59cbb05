#include "harness/run/shard.h"

#include <numeric>
#include <queue>

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// In the time that an element takes to be judged. A timing mostly displaces caches, whatever its size.
int64_t cost_of(const Job& job) {
  constexpr int64_t kCase = 20'000;
  constexpr int64_t kTiming = 20'000'000;
  int64_t elements = 0;
  for (const Tensor& tensor : job.test_case->tensors()) elements += tensor.rows * (tensor.cols + 16);
  const int64_t kernels = std::ranges::count(job.skip_reasons, "");
  return 1 + (kernels == 0 ? 0 : kernels + 1) * (kCase + elements) +
         (job.timed ? kernels * (kTiming + 4 * elements) : 0);
}

}  // namespace

Shard Shard::parse(std::string_view text) {
  const std::vector<std::string> parts = split(text, '/');
  if (parts.size() != 2) reject("'{}' is not of the form I/N, such as 0/4", text);
  const auto count = static_cast<int>(parse_integer(parts[1], 1, 100'000));
  if (parts[0] == parts[1]) reject("shards count from 0, so the last is {}/{}", count - 1, count);
  return {static_cast<int>(parse_integer(parts[0], 0, count - 1)), count};
}

std::string Shard::text() const { return fmt::format("{}/{}", index, count); }

// The dearest job that is left goes to the shard that has least.
std::vector<Job> Shard::share_of(std::vector<Job> jobs) const {
  std::vector<std::pair<int64_t, size_t>> dearest_first;
  dearest_first.reserve(jobs.size());
  for (size_t i = 0; i < jobs.size(); ++i) dearest_first.emplace_back(-cost_of(jobs[i]), i);
  std::ranges::sort(dearest_first);
  using Load = std::pair<int64_t, int>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (int shard = 0; shard < count; ++shard) loads.emplace(0, shard);
  for (const auto& [minus_cost, job] : dearest_first) {
    const auto [load, shard] = loads.top();
    loads.pop();
    loads.emplace(load - minus_cost, shard);
    if (shard != index) jobs[job].kernels.clear();
  }
  std::erase_if(jobs, [](const Job& job) { return job.kernels.empty(); });
  return jobs;
}

}  // namespace normcheck
