#include "harness/run/timing/timed_case.h"

#include <utility>

#include "harness/run/timing/stopwatch.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

std::function<void()> make_copy(Device* device, int64_t bytes_moved, int threads) {
  if (device == nullptr) return [copy = std::make_shared<PlainCopy>(bytes_moved, threads)] { copy->run(); };
  const size_t size = bytes_moved / 2;
  return [=, from = device->allocate(size + 1, Flush::none), to = device->allocate(size + 1, Flush::none)] {
    device->copy(to.get(), from.get(), size);
  };
}

}  // namespace

TimedCase::TimedCase(Case test_case, std::vector<KernelInfo> kernels, const CallOptions& calling)
    : device_(device_for(kernels.front().device)),
      case_(std::move(test_case)),
      kernels_(std::move(kernels)),
      loaded_(case_, calling),
      copy_(make_copy(device_.get(), bytes_moved(case_), calling.threads)),
      watch_(calling.watch),
      has_threads_(calling.threads > 1) {
  for (const KernelInfo& kernel : kernels_) {
    CallRecord& record = *records_.emplace_back(&loaded_.add_call(kernel));
    restores_.push_back(restorer(record));
    watch_({records_.size() - 1, case_}, [&] { record.status = record.call.prepare(); });
  }
}

std::function<void()> TimedCase::restorer(const CallRecord& record) const {
  std::vector<std::function<void()>> copies;
  for (const std::string& name : record.kernel.declared.overwrites) {
    const nc_tensor* input = record.call.tensor(name);
    if (input == nullptr || input->rows == 0) continue;
    auto* place = static_cast<std::byte*>(input->data);
    const size_t size = record.call.span_of(name);
    if (device_ == nullptr) {
      copies.emplace_back([=, kept = std::vector(place, place + size)] { std::memcpy(place, kept.data(), size); });
    } else {
      const DeviceMemory kept = device_->allocate(size, Flush::none);
      device_->copy(kept.get(), place, size);
      copies.emplace_back([=, this] { device_->copy(place, kept.get(), size); });
    }
  }
  if (copies.empty()) return {};
  return [copies] {
    for (const auto& copy : copies) copy();
  };
}

// Inputs that the kernel destroys are restored after each warm call, and the time for that is taken off.
Lap TimedCase::measure_kernel(size_t kernel, bool cold) {
  const auto run = [&record = *records_[kernel]] { return record.status == NC_OK && record.call.run() == NC_OK; };
  if (!restores_[kernel] || cold) return measure(run, cold);
  const auto restore = [&] {
    restores_[kernel]();
    return true;
  };
  const Lap both = measure([&] { return run() && restore(); }, cold);
  const Lap alone = measure(restore, cold);
  return {std::max(both.nanoseconds - alone.nanoseconds, 1.0),
          std::max(both.cpu_nanoseconds - alone.cpu_nanoseconds, 1.0), std::max(both.disturbance, alone.disturbance),
          both.gauge};
}

Lap TimedCase::measure(const std::function<bool()>& code, bool cold) {
  if (device_ != nullptr) {
    const DeviceTime time = device_->time(code, cold);
    if (note_.empty()) note_ = time.note;
    return {time.nanoseconds};
  }
  bool worked = true;
  const auto call = [&] { worked = code() && worked; };
  const bool reads_gauge = !has_threads_;  // the sibling may be one of them
  const Lap lap = cold ? time_cold(call, reads_gauge) : time_warm(call, reads_gauge, !kernels_.front().host.empty());
  return worked ? lap : Lap();
}

bool TimedCase::collect_outputs(size_t kernel, const std::vector<std::string>& digests) {
  CallRecord& record = *records_[kernel];
  KernelCall& call = record.call;
  // A device's timing makes several calls, so an output that builds on itself needs one more from the start.
  if (device_ != nullptr && (!call.is_idempotent() || restores_[kernel])) {
    call.reset_outputs();
    record.status = call.run();
  }
  if (record.status == NC_OK) record.status = call.finish();
  if (restores_[kernel]) restores_[kernel]();  // not before, since a function may return its input as the output
  call.collect();
  return std::ranges::any_of(call.outputs(), [&](const Operand& output) {
    return !contains(digests,
                     fmt::format("{} {} {}", record.kernel.name, output.stored().name, output.stored().digest()));
  });
}

Reply TimedCase::time(const Request& request) {
  const bool cold = request.kind != Request::Kind::time_warm;
  const bool judges = request.kind == Request::Kind::time_cold_and_judge;
  bool has_new_bits = false;
  Reply reply;
  const auto add = [&](const Lap& lap) {
    reply.laps.push_back(lap);
    reply.notes.push_back(std::exchange(note_, ""));
  };
  for (const size_t i : request.to_time) {
    if (judges) records_[i]->call.reset_outputs();
    watch_({i, case_}, [&] { add(measure_kernel(i, cold)); });
    if (judges) watch_({i, case_}, [&] { has_new_bits |= collect_outputs(i, request.digests); });
    if (cold && !judges && restores_[i]) restores_[i]();
  }
  const auto copy = [&] {
    copy_();
    return true;
  };
  add(measure(copy, cold));
  if (!has_new_bits) return reply;
  const std::vector<std::vector<Result>> results = loaded_.results();
  for (const size_t i : request.to_time) reply.results = reply.results + results[i];
  return reply;
}

}  // namespace normcheck
