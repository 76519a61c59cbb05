#include "harness/timing/stage.h"

#include "harness/timing/stopwatch.h"

namespace normcheck {
namespace {

std::function<void()> make_copy(Device* device, int64_t bytes_moved, int threads) {
  if (device == nullptr) return [copy = std::make_shared<PlainCopy>(bytes_moved, threads)] { copy->run(); };
  const size_t size = bytes_moved / 2;
  return [=, from = std::make_shared<DeviceMemory>(*device, size + 1),
          to = std::make_shared<DeviceMemory>(*device, size + 1)] { device->copy(to->data(), from->data(), size); };
}

}  // namespace

Stage::Stage(Case subject, const std::vector<KernelInfo>& kernels, int threads, Watch watch)
    : device_(device_for(kernels.front().device)),
      case_(std::move(subject)),
      tensors_(case_.tensors()),
      inputs_(make_inputs(case_, tensors_)),
      copy_(make_copy(device_, bytes_moved(case_), threads)),
      watch_(std::move(watch)) {
  for (const KernelInfo& kernel : kernels) {
    KernelCall& call = calls_.emplace_back(kernel, case_.problem(), tensors_, inputs_, threads);
    watch_(working_.size(), [&] { working_.push_back(call.prepare() == NC_OK); });
  }
}

double Stage::measure(const std::function<bool()>& code, bool cold) {
  if (device_ != nullptr) return device_->time(code, cold);
  bool worked = true;
  const double nanoseconds = (cold ? time_cold : time_warm)([&] { worked = code() && worked; });
  return worked ? nanoseconds : kNaN;
}

Reply Stage::time(bool cold) {
  Reply reply;
  const auto add = [&](const std::function<bool()>& code) {
    reply.nanoseconds.push_back(measure(code, cold));
    reply.throttled = reply.throttled || (device_ != nullptr && device_->was_throttled());
  };
  for (size_t i = 0; i < calls_.size(); ++i) {
    watch_(i, [&] { add([works = bool(working_[i]), &call = calls_[i]] { return works && call.run() == NC_OK; }); });
  }
  add([&] {
    copy_();
    return true;
  });
  return reply;
}

}  // namespace normcheck
