// quantize and dequantize in MXFP4. ggml keeps each scale beside its codes, so the call's tensors are copied.
#include "common/scales.h"
#include "ggml/graph.h"

namespace impls::ggml {
namespace {

struct Block {
  uint8_t scale;
  std::array<uint8_t, kMxBlock / 2> pairs;  // of the codes i and i + 16
};

class Mxfp4 : public Kernel {
 public:
  explicit Mxfp4(const Call& call)
      : quantizes_(is_fp4(call["y"].type)),
        values_(call[quantizes_ ? "x" : "y"]),
        codes_(call[quantizes_ ? "y" : "x"]),
        scale_(call["scale"]),
        blocks_(call.cols / kMxBlock) {
    if (!is_fp4(codes_.type) || scaling_of(call) != (quantizes_ ? Scaling::mx_floor : Scaling::mx))
      throw Unsupported("of its block formats only MXFP4, by the OCP rule, is a cast of ours");
    if (values_.type != Type::f32 || call.cols % kMxBlock != 0) throw Unsupported("it takes whole blocks of f32");
  }

  void run() override {
    const ggml_type_traits& traits = *ggml_get_type_traits(GGML_TYPE_MXFP4);
    for (int64_t row = 0; row < values_.rows; ++row) {
      if (quantizes_) {
        traits.from_float_ref(values_.row<float>(row), blocks_.data(), values_.cols);
        scatter(row);
      } else {
        gather(row);
        traits.to_float(blocks_.data(), values_.row<float>(row), values_.cols);
      }
    }
  }

 private:
  static int shift_of(int64_t col) { return col % kMxBlock < kMxBlock / 2 ? 0 : 4; }
  uint8_t& pair_of(int64_t col) { return blocks_[col / kMxBlock].pairs[col % (kMxBlock / 2)]; }

  void scatter(int64_t row) {
    std::ranges::transform(blocks_, scale_.row<uint8_t>(row), &Block::scale);
    for (int64_t col = 0; col < values_.cols; ++col)
      codes_.set(row, col, widen<Type::e2m1>(pair_of(col) >> shift_of(col) & 15));
  }

  void gather(int64_t row) {
    std::transform(scale_.row<uint8_t>(row), scale_.row<uint8_t>(row) + scale_.cols, blocks_.begin(),
                   [](uint8_t scale) { return Block{scale, {}}; });
    for (int64_t col = 0; col < values_.cols; ++col)
      pair_of(col) |= narrow<Type::e2m1>(codes_.get(row, col)) << shift_of(col);
  }

  bool quantizes_;
  View values_;
  View codes_;
  View scale_;
  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<Kernel> mxfp4(const Call& call) { return make<Mxfp4>(call); }

}  // namespace impls::ggml
