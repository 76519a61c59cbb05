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
    KernelCall& call = calls_.emplace_back(kernel, case_, inputs_, threads);
    restores_.push_back(restorer(kernel, call));
    watch_(working_.size(), [&] { working_.push_back(call.prepare() == NC_OK); });
  }
}

std::function<void()> Stage::restorer(const KernelInfo& kernel, const KernelCall& call) const {
  std::vector<std::function<void()>> copies;
  for (const Operand& input : inputs_) {
    const Stored& stored = input.stored();
    if (!lists(kernel.declared.overwrites, stored.name) || stored.tensor->rows == 0) continue;
    auto* place = static_cast<std::byte*>(call.tensor(stored.tensor->name)->data);
    const size_t size = stored.at(stored.tensor->rows - 1, stored.tensor->cols) - stored.data;
    if (device_ == nullptr) {
      copies.emplace_back([=, kept = std::vector(place, place + size)] { std::memcpy(place, kept.data(), size); });
    } else {
      const auto kept = std::make_shared<DeviceMemory>(*device_, size);
      device_->copy(kept->data(), place, size);
      copies.emplace_back([=, this] { device_->copy(place, kept->data(), size); });
    }
  }
  if (copies.empty()) return {};
  return [copies] {
    for (const auto& copy : copies) copy();
  };
}

// Inputs that the kernel destroys are restored after each call, and the time for that is taken off.
double Stage::measure_kernel(size_t kernel, bool cold) {
  const auto run = [works = bool(working_[kernel]), &call = calls_[kernel]] { return works && call.run() == NC_OK; };
  if (!restores_[kernel]) return measure(run, cold);
  const auto restore = [&] {
    restores_[kernel]();
    return true;
  };
  if (!cold) return std::max(measure([&] { return run() && restore(); }, cold) - measure(restore, cold), 1.0);
  const double nanoseconds = measure(run, cold);
  restore();
  return nanoseconds;
}

double Stage::measure(const std::function<bool()>& code, bool cold) {
  if (device_ != nullptr) return device_->time(code, cold);
  bool worked = true;
  const double nanoseconds = (cold ? time_cold : time_warm)([&] { worked = code() && worked; });
  return worked ? nanoseconds : kNaN;
}

Reply Stage::time(bool cold) {
  Reply reply;
  const auto add = [&](double nanoseconds) {
    reply.nanoseconds.push_back(nanoseconds);
    reply.throttled = reply.throttled || (device_ != nullptr && device_->was_throttled());
  };
  for (size_t i = 0; i < calls_.size(); ++i) {
    watch_(i, [&] { add(measure_kernel(i, cold)); });
  }
  const auto copy = [&] {
    copy_();
    return true;
  };
  add(measure(copy, cold));
  return reply;
}

}  // namespace normcheck
