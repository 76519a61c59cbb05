#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "common/library.h"

#define ONEDNN_AT_LEAST(major, minor) (DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR >= (major) * 100 + (minor))

namespace impls::onednn {

dnnl::memory::data_type data_type(Type type);
// With the view's own stride: whether oneDNN honours it is part of what is checked.
dnnl::memory::desc matrix(const View& view);
dnnl::memory::desc vector(int64_t size, Type type = Type::f32);

inline float rstd_of(float variance, float eps) { return 1 / std::sqrt(variance + eps); }
inline float variance_of(double rstd, float eps) { return static_cast<float>(1 / (rstd * rstd) - eps); }

// One oneDNN primitive with its arguments bound.
class Primitive : public Kernel {
 public:
  void run() override;

 protected:
  explicit Primitive(const Call& call);

  // Does nothing for a null pointer.
  void bind(int argument, const dnnl::memory::desc& desc, void* data);
  // Has the result divided by `scale`, or multiplied by it.
  void scale_result(const View& scale, bool divide);

  // Builds the primitive from describe(), and turns oneDNN's refusal into Unsupported.
  template <class Describe>
  void create(Describe describe) {
    try {
      primitive_ = dnnl::primitive(describe().get());
    } catch (const dnnl::error& error) {
      if (error.status != dnnl_unimplemented && error.status != dnnl_invalid_arguments) throw;
      throw Unsupported("oneDNN has no such primitive for this CPU");
    }
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::primitive_attr attributes_;

 private:
  dnnl::stream stream_{engine_};
  dnnl::primitive primitive_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;  // the C form, which a call does not have to build anew
};

std::unique_ptr<Kernel> norm(const Call& call);
std::unique_ptr<Kernel> norm_backward(const Call& call);
// These four are their backward passes too, if the call has dy.
std::unique_ptr<Kernel> group_norm(const Call& call);
std::unique_ptr<Kernel> batch_norm(const Call& call);
std::unique_ptr<Kernel> softmax(const Call& call);
std::unique_ptr<Kernel> log_softmax(const Call& call);
std::unique_ptr<Kernel> glu(const Call& call);
std::unique_ptr<Kernel> glu_in_steps(const Call& call);
std::unique_ptr<Kernel> reorder(const Call& call);
std::unique_ptr<Kernel> norm_linear(const Call& call);

}  // namespace impls::onednn
