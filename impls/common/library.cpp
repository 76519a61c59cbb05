#include "common/library.h"

namespace impls {
namespace {

// No exception may cross into the caller, which is C.
template <class Step>
nc_status guarded(const nc_call* call, Step step) {
  try {
    step();
    return NC_OK;
  } catch (const Unsupported& refusal) {
    return nc_answer(call, NC_UNSUPPORTED, refusal.what());
  } catch (const std::exception& error) {
    return nc_answer(call, NC_ERROR, error.what());
  }
}

nc_status run(const nc_call* call, void* state) {
  return guarded(call, [&] { static_cast<Kernel*>(state)->run(); });
}

void release(void* state) { delete static_cast<Kernel*>(state); }

}  // namespace

nc_status prepare_with(MakeKernel make, const nc_call* call, void** state) {
  return guarded(call, [&] { *state = make(Call(*call)).release(); });
}

Library::Library(const char* name, std::string version, std::vector<Entry> entries, nc_device device, const char* isa,
                 std::string unavailable, const char* untimed)
    : version_(std::move(version)), unavailable_(std::move(unavailable)), entries_(std::move(entries)) {
  for (const Entry& entry : entries_) {
    kernels_.push_back({sizeof(nc_kernel), entry.op.c_str(), run, entry.prepare, release, entry.name.c_str(),
                        entry.contract.c_str(), entry.supports.c_str(), entry.context, device,
                        static_cast<int32_t>(entry.on_request), entry.where.c_str(), entry.options.c_str()});
  }
  table_ = {sizeof(nc_library),
            NC_ABI_VERSION,
            name,
            version_.c_str(),
            kernels_.data(),
            kernels_.size(),
            isa,
            unavailable_.empty() ? nullptr : unavailable_.c_str(),
            untimed};
}

}  // namespace impls
