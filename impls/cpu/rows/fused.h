// The loops of the operators in layers/, for rows of f32, bf16 or f16. Each fetches its inputs `lead` bytes ahead.
// Structs go by reference: copying one whose fields were just stored would wait for all earlier stores to finish.
#pragma once

#include "common/call.h"
#include "cpu/rows/routines.h"

namespace impls::cpu {

enum class Activation { sigmoid, silu, gelu, gelu_tanh };

// x scale + mask
struct MaskedRow {
  const void* x;
  const void* mask;  // may be null
  float scale;
  size_t lead;
};

// x activation(gate)
struct GatedRow {
  Activation activation;
  const void* gate;
  const void* x;
  size_t lead;
};

// Runs that each have an rstd, as the rows of a matrix. Short ones come many to a call, so that their roots overlap.
struct RmsBlock {
  static constexpr int64_t kTallest = 16;

  View x;
  const float* rstds;
  const float* gain;
  View out;
  bool stream;
  size_t lead;
};

// A row of floats whose sum was needed first. A loop writes y = values factor gain, and leaves the next row in `values`
// as it goes, so that computing overlaps with writing.
struct Pending {
  float* values;
  float factor;
  const float* gain;  // softmax has none
  Output y;           // if its data is null, nothing is due
};

// Neighbours are paired if `interleaved`. Then both tables have a value for each element, and the first sine of each
// pair is negated. Otherwise the halves are paired.
struct Angles {
  const float* cos;
  const float* sin;
  bool interleaved;
};

// y = (x - mean) rstd gain + beta, and then perhaps SiLU. dx = rstd (g gain - c1 - xhat c2), where g is dy before the
// SiLU. Each array has a value for each channel.
struct ChannelWeights {
  const float* mean;
  const float* rstd;
  const float* gain;
  const float* beta;
  const float* c1;
  const float* c2;
  const float* factor;  // rstd gain, for y
  bool silu;
};

// A matrix in which a channel is a row, or else a column.
struct ChannelBlock {
  View x;
  View dy;
  View out;  // y or dx
  bool stream;
  size_t lead;
};

struct ChannelRoutines {
  // These add to two sums for each channel: of x - mean and its square, and of g and g xhat.
  void (*deviations)(const ChannelBlock& block, const ChannelWeights& how, float* first, float* second);
  void (*gradient_sums)(const ChannelBlock& block, const ChannelWeights& how, float* first, float* second);
  void (*normalize)(const ChannelBlock& block, const ChannelWeights& how);
  void (*gradient)(const ChannelBlock& block, const ChannelWeights& how);
};

struct FusedRoutines {
  double (*dot)(const void* a, const void* b, size_t n);
  // 1 / sqrt(mean of squares + eps), for each of at most RmsBlock::kTallest rows.
  void (*rstds)(const View& x, double eps, float* rstds);

  float (*maximum)(const MaskedRow& row, size_t n);
  // Leaves exp(row - max), and returns its sum.
  double (*exponentials)(const MaskedRow& row, size_t n, float max, const Pending& pending);
  // Leaves the same in `powers`, and returns its sum and that of its products with dy.
  SumPair (*exponentials_and_dot)(const MaskedRow& row, size_t n, float max, const void* dy, float* powers);
  // dx = scale y (dy - dot), where y has the type of dy, or is f32.
  void (*softmax_gradient)(const void* y, const void* dy, size_t n, float dot, float scale, size_t lead,
                           const Output& dx);
  decltype(softmax_gradient) softmax_gradient_of_f32;

  void (*gate)(const GatedRow& row, size_t n, const Output& y);
  // out = x rstd gain activation(gate)
  void (*normalize_and_gate)(const RmsBlock& block, Activation activation, const View& gate);
  // Leaves the row, and returns the sum of its squares.
  double (*gate_and_sum)(const GatedRow& row, size_t n, const Pending& pending);
  void (*gate_gradient)(const GatedRow& row, const void* dy, size_t n, const Output& dgate, const Output& dx);

  // Turns each pair of x rstd gain.
  void (*rotate)(const RmsBlock& block, const Angles& angles);
  // Its gradient, given the angles back. Each row has a dgamma of its own to add to, and needs a spare row of floats.
  void (*rotate_gradient)(const RmsBlock& block, const Angles& back, const View& dy, float* dgammas, float* spare);

  ChannelRoutines channels_in_rows;
  ChannelRoutines channels_in_columns;
};

struct FusedTable {
  const FusedRoutines& operator[](Type type) const { return typed[static_cast<size_t>(type)]; }

  std::array<FusedRoutines, 3> typed;
};

}  // namespace impls::cpu
