#include "harness/timing/stage.h"

#include "harness/timing/stopwatch.h"

namespace normcheck {

Stage::Stage(Case subject, const std::vector<KernelInfo>& kernels, int threads, Watch watch)
    : case_(std::move(subject)),
      tensors_(case_.tensors()),
      inputs_(make_inputs(case_, tensors_)),
      copy_(bytes_moved(case_), threads),
      watch_(std::move(watch)) {
  for (const KernelInfo& kernel : kernels) {
    KernelCall& call = calls_.emplace_back(kernel, case_.problem(), tensors_, inputs_, threads);
    watch_(working_.size(), [&] { working_.push_back(call.prepare() == NC_OK); });
  }
}

std::vector<double> Stage::time(bool cold) {
  const auto measure = cold ? time_cold : time_warm;
  std::vector<double> nanoseconds(calls_.size(), kNaN);
  for (size_t i = 0; i < calls_.size(); ++i) {
    if (!working_[i]) continue;
    bool failed = false;
    watch_(i,
           [&] { nanoseconds[i] = measure([&failed, &call = calls_[i]] { failed = call.run() != NC_OK || failed; }); });
    if (failed) nanoseconds[i] = kNaN;
  }
  nanoseconds.push_back(measure([&] { copy_.run(); }));
  return nanoseconds;
}

}  // namespace normcheck
