#pragma once

#include <functional>
#include <set>

#include "harness/judge/result.h"
#include "harness/run/call/library.h"

namespace normcheck {

// A library whose kernels compute nothing, but copy saved tensors into the call. Those are then judged as any others.
class SavedKernels {
 public:
  struct Record {
    std::string place;                               // for messages
    std::function<std::vector<SavedTensor>()> read;  // may throw InputError
    mutable std::set<std::string> missing;           // outputs, once it has run
  };

  // The records go by case id.
  SavedKernels(std::map<std::string, Record> records, const std::vector<Case>& cases);

  [[nodiscard]] const std::string& path() const { return library_.path; }

  const std::map<std::string, Record> records;

 private:
  static nc_status run(const nc_call* call, void* state);
  [[nodiscard]] std::vector<nc_kernel> kernels_for(const std::vector<Case>& cases) const;

  std::string features_;
  std::vector<nc_kernel> kernels_;
  nc_library table_;
  LocalLibrary library_;
};

}  // namespace normcheck
