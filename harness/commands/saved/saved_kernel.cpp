#include "harness/commands/saved/saved_kernel.h"

#include "harness/cases/saved/recognize.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {

SavedKernels::SavedKernels(std::map<std::string, Record> records, const std::vector<Case>& cases)
    : records(std::move(records)),
      features_(join(features(), ",")),
      kernels_(kernels_for(cases)),
      table_{sizeof(nc_library), NC_ABI_VERSION, "saved", "", kernels_.data(), kernels_.size()},
      library_(&table_) {}

std::vector<nc_kernel> SavedKernels::kernels_for(const std::vector<Case>& cases) const {
  std::vector<nc_kernel> kernels;
  for (const Operator& op : operators()) {
    if (std::none_of(cases.begin(), cases.end(), [&](const Case& one) { return &one.problem().op() == &op; })) continue;
    kernels.push_back(
        {.size = sizeof(nc_kernel), .op = op.name.c_str(), .run = run, .supports = features_.c_str(), .context = this});
  }
  return kernels;
}

// Inputs are copied too, so that one that has changed shows.
nc_status SavedKernels::run(const nc_call* call, void* /*state*/) {
  const auto& records = static_cast<const SavedKernels*>(call->context)->records;
  const auto found = records.find(call->id);
  if (found == records.end()) return NC_UNSUPPORTED;
  const Record& record = found->second;
  std::vector<SavedTensor> tensors = record.read();
  for (const nc_tensor* const* next = call->tensors; *next != nullptr; ++next) {
    const nc_tensor& tensor = **next;
    SavedTensor* saved = find_named(tensors, tensor.name);
    if (saved == nullptr) {
      if (tensor.is_output != 0 && tensor.rows > 0) record.missing.insert(tensor.name);
      continue;
    }
    const Tensor due{tensor.name, &format(tensor.dtype), Tensor::Extent::matrix, tensor.rows, tensor.cols, tensor.rank};
    at(record.place, [&] { require_fit(*saved, due); });
    std::copy(saved->bytes.begin(), saved->bytes.end(), static_cast<char*>(tensor.data));
  }
  return NC_OK;
}

}  // namespace normcheck
