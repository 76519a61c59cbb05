// The specimens are one plainly written f32 kernel for each operator, whose steps their traits swap.
#pragma once

#include <vector>

#include "common/call.h"
#include "specimens/traits.h"

namespace impls::specimens {

using Floats = std::vector<float>;

// A call, and the steps that all operators share.
class Steps : public Call {
 public:
  explicit Steps(const Call& call);

  [[nodiscard]] bool is(Trait trait) const { return traits_.has(trait); }

  // `absent` throughout if the call has no such tensor.
  [[nodiscard]] Floats read(const std::string& tensor, int64_t row = 0, float absent = 0) const;
  // Does nothing if the call has no such tensor.
  void write(const std::string& tensor, int64_t row, const Floats& values, Narrowing how = {}) const;
  // What `value` is once it has been stored in `type`, by a kernel with this trait.
  [[nodiscard]] float pass_on(Type type, float value, Trait trait = Trait::stores_steps) const {
    return is(trait) ? round_to(type, value) : value;
  }
  [[nodiscard]] float multiply_add(float a, float b, float c) const {
    return is(Trait::fma) ? std::fma(a, b, c) : a * b + c;
  }

  // Along a row: of a[i] b[i], and of a[i].
  [[nodiscard]] float dot(std::span<const float> a, std::span<const float> b) const;
  [[nodiscard]] float sum(std::span<const float> a) const { return dot(a, Floats(a.size(), 1)); }
  // One row's term of a sum down a column.
  void accumulate(float& total, int64_t row, float term) const;

  // What varies from run to run does so by this, so that an audit repeats.
  const bool is_second_call;
  const bool is_centred = centred() || !text("channels_last").empty();
  const float eps = static_cast<float>(number("eps"));

 private:
  [[nodiscard]] float in_lanes(std::span<const float> a, std::span<const float> b, size_t lanes) const;
  [[nodiscard]] Floats read_packed(const View& view, int64_t row) const;
  [[nodiscard]] float rounded_oddly(Type type, float value) const;

  Traits traits_;
};

// As the hardware's estimates are.
inline float to_12_bits(float value) {
  return std::isfinite(value) ? std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x800) & ~0xFFFU) : value;
}

struct Statistics {
  float mean;
  float rstd;
  float variance = 0;
};

Statistics statistics(const Steps& steps, std::span<const float> x);

void normalize(const Steps& steps, const Statistics& statistics, std::span<float> x);
// dx of one row, from the gradient g of its xhat.
Floats norm_gradient(const Steps& steps, const Statistics& statistics, const Floats& x, const Floats& xhat, Floats g);

struct Activated {
  float value;
  float slope;
};

Activated activate(const Steps& steps, std::string_view name, float x);

// Writes rows of values as the codes y, and whatever scales the call has.
void write_codes(const Steps& steps, const std::vector<Floats>& rows);

// What a kernel does to memory and to its process, before its work and after it.
void misbehave_before(const Steps& steps);
void misbehave_after(const Steps& steps);
bool is_unruly(const Steps& steps);

void norm(const Steps& steps);
void norm_backward(const Steps& steps);
void norm_linear(const Steps& steps);  // and its backward pass, if the call has dy
void quantize(const Steps& steps);
void dequantize(const Steps& steps);
void log_softmax(const Steps& steps);
void log_softmax_backward(const Steps& steps);
void cross_entropy(const Steps& steps);
void cross_entropy_backward(const Steps& steps);
// Each of these is its backward pass too.
void softmax(const Steps& steps);
void group_norm(const Steps& steps);
void batch_norm(const Steps& steps);
void l2_norm(const Steps& steps);
void gated_rms_norm(const Steps& steps);
void modulated_norm(const Steps& steps);
void qk_norm_rope(const Steps& steps);
void glu(const Steps& steps);

}  // namespace impls::specimens
