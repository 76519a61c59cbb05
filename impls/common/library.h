// From C++ classes to the C header's table.
#pragma once

#include <memory>
#include <vector>

#include "common/call.h"

namespace impls {

// A prepared kernel. Its constructor takes the Call, and may throw Unsupported.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void run() = 0;
};

using Prepare = nc_status (*)(const nc_call*, void**);
using MakeKernel = std::unique_ptr<Kernel> (*)(const Call&);

nc_status prepare_with(MakeKernel make, const nc_call* call, void** state);

template <MakeKernel kMake>
nc_status prepare(const nc_call* call, void** state) {
  return prepare_with(kMake, call, state);
}

template <class Kind>
std::unique_ptr<Kernel> make(const Call& call) {
  return std::make_unique<Kind>(call);
}

struct Entry {
  std::string op;
  Prepare prepare;
  std::string contract;
  std::string supports;
  std::string name;
  const void* context = nullptr;
  bool on_request = false;
  std::string options;  // those that it has built in
  std::string where;
};

class Library {
 public:
  Library(const char* name, std::string version, std::vector<Entry> entries, nc_device device = NC_CPU,
          const char* isa = nullptr, std::string unavailable = "", const char* untimed = nullptr);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  [[nodiscard]] const nc_library* table() const { return &table_; }

 private:
  std::string version_;
  std::string unavailable_;
  std::vector<Entry> entries_;
  std::vector<nc_kernel> kernels_;
  nc_library table_;
};

// Of our own kernels: two passes, and nothing stored in 16 bits on the way but the sum with a residual.
inline const std::string kTwoPassContract =
    "welford=false,shifted=false,online=false,lse_formed=false,"
    "xhat_rounded=false,gamma_rounded=false,logp_rounded=false,residual_rounded=true";

// What a kernel supports if it takes every option of its operator.
inline const std::string kAnyLayout = "strides,misaligned,";
inline const std::string kAnyAffine = kAnyLayout + "no_gamma,no_beta,beta,zero_centered,";
inline const std::string kAnyNorm = kAnyAffine + "mixed_types,cast,residual,residual_type,stats,recompute,scaling,amax";
inline const std::string kAnyCast = kAnyLayout + "scaling,amax,no_saturate";
inline const std::string kAnySoftmax =
    kAnyLayout + "recompute,reduction,weight,ignore_index,cast,label_smoothing,softcap,z_loss";
inline const std::string kAnyCodes =
    ",per_group,per_block,group_size,nvfp4,nvfp4_given,e4m3fnuz,e5m2fnuz,e2m1,e2m1x2,u8,zero_point";
inline const std::string kAnyChain = kAnyAffine + "rms_norm,no_bias,via";

}  // namespace impls
