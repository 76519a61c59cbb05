#include "onednn/primitive.h"

// The one function of OpenMP that we need. Its header comes with each compiler, and the linter has none.
extern "C" void omp_set_num_threads(int threads);

namespace impls::onednn {

dnnl::memory::data_type data_type(Type type) {
  using Dnnl = dnnl::memory::data_type;
  switch (type) {
    case Type::f32: return Dnnl::f32;
    case Type::bf16: return Dnnl::bf16;
    case Type::f16: return Dnnl::f16;
    case Type::i8: return Dnnl::s8;
    case Type::u8: return Dnnl::u8;
#if ONEDNN_AT_LEAST(3, 4)
    case Type::e4m3: return Dnnl::f8_e4m3;
    case Type::e5m2: return Dnnl::f8_e5m2;
#endif
    default: throw Unsupported("no kernel for " + std::string(kTypeNames[static_cast<size_t>(type)]));
  }
}

dnnl::memory::desc matrix(const View& view) {
  // oneDNN's cache of primitives overlooks the stride of a single row, but its choice among them does not. So the bits
  // of a dense row would depend on whether a padded one came before it.
  const int64_t stride = view.rows == 1 ? view.cols : view.stride;
  return {{view.rows, view.cols}, data_type(view.type), dnnl::memory::dims{stride, 1}};
}

dnnl::memory::desc vector(int64_t size, Type type) { return {{size}, data_type(type), dnnl::memory::format_tag::a}; }

Primitive::Primitive(const Call& call) { omp_set_num_threads(call.threads); }

void Primitive::bind(int argument, const dnnl::memory::desc& desc, void* data) {
  if (data != nullptr) arguments_.push_back({argument, memories_.emplace_back(desc, engine_, data).get()});
}

void Primitive::scale_result(const View& scale, bool divide) {
#if ONEDNN_AT_LEAST(3, 0)
  const int argument = divide ? DNNL_ARG_DST : DNNL_ARG_SRC;
  attributes_.set_scales_mask(argument, 0);
  bind(DNNL_ARG_ATTR_SCALES | argument, vector(1), scale.data);
#else
  attributes_.set_output_scales(0, {divide ? 1 / scale.get() : scale.get()});
#endif
}

void Primitive::run() {
  const auto count = static_cast<int>(arguments_.size());
  dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream_.get(), count, arguments_.data()),
                          "oneDNN could not execute its primitive");
  stream_.wait();
}

}  // namespace impls::onednn
